"""A student's path from the welcome page to a downloaded zip, in a real browser."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
BROWSER = next(filter(None, map(shutil.which, BROWSERS)), None)
TIMEOUT_MS = 120_000
pytestmark = pytest.mark.slow


@pytest.fixture
def lab_url(tmp_path):
    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        port = listener.getsockname()[1]
    # Many machines have another Python that is registered as python3, and has no labkit.
    (other_kernel := tmp_path / "data" / "kernels" / "python3").mkdir(parents=True)
    (other_kernel / "kernel.json").write_text(
        json.dumps({"argv": ["false"], "display_name": "Other", "language": "python"})
    )
    (tmp_path / "config").mkdir()
    offline_options = {
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
    }
    config = {
        "ServerApp": {"ip": "127.0.0.1", "port": port},
        "LabApp": {"open_browser": False, **offline_options},
    }
    (tmp_path / "config" / "jupyter_lab_config.json").write_text(json.dumps(config))
    # Otherwise JupyterLab draws only the cells that are in view.
    (notebooks := tmp_path / "config/lab/user-settings/@jupyterlab/notebook-extension").mkdir(
        parents=True
    )
    (notebooks / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    (notifications := notebooks.with_name("apputils-extension")).mkdir()
    (notifications / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    settings = {
        "JUPYTER_TOKEN": "test",
        "JUPYTER_CONFIG_DIR": str(tmp_path / "config"),
        "JUPYTER_DATA_DIR": str(tmp_path / "data"),
        "PATH": os.defpath,  # the environment need not be activated
    }
    command = [sys.executable, "-m", "labkit", "start", str(tmp_path / "course")]
    command += ["--student", "s1", "--module", "temporal"]
    with subprocess.Popen(
        command, env=os.environ | settings, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert any("is running at" in line for line in server.stderr)
            yield f"http://127.0.0.1:{port}/?token=test"
        finally:
            server.terminate()
            server.communicate(timeout=60)


@pytest.fixture
def page(lab_url):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(
            viewport={"width": 1300, "height": 900}
        )
        page.set_default_timeout(TIMEOUT_MS)
        expect.set_options(timeout=TIMEOUT_MS)
        page.goto(lab_url)
        yield page
        expect.set_options(timeout=None)


def wait_for_notebook(page, text):
    notebook = page.locator(".jp-NotebookPanel:visible", has_text=text)
    expect(notebook.locator('.jp-Notebook-ExecutionIndicator[data-status="idle"]')).to_be_visible()
    return notebook


def run_cell(notebook, text, source=None):
    editor = notebook.page.locator(".cm-content", has_text=text)
    cell = notebook.locator(".jp-CodeCell", has=editor)
    cell.locator(".cm-content").click()
    if source:
        cell.locator(".cm-content").fill(source)
    expect(cell).to_have_class(re.compile("jp-mod-active"))
    prompt = cell.locator(".jp-InputPrompt")
    previous_prompt = prompt.text_content()
    notebook.page.keyboard.press("Control+Enter")
    expect(prompt).not_to_have_text(previous_prompt)
    expect(prompt).to_have_text(re.compile(r"\d"))
    return cell


def select_tab(page, name):
    page.locator(".lm-DockPanel-tabBar .lm-TabBar-tab", has_text=name).click()


def complete_exercises(page):
    lesson = wait_for_notebook(page, "A monitoring team")
    lesson.locator("li", has_text="Train on 2023 and 2024, and assess 2025").dblclick()
    expect(lesson).not_to_contain_text("The model gets what it would have had")
    source = 'import labkit as lk\nquiz_split = "a"\nlk.check("quiz_split")'
    quiz = run_cell(lesson, "quiz_split =", source)
    expect(quiz).to_contain_text("Not yet")
    expect(quiz).to_contain_text("The average would be very precise")
    run_cell(lesson, "quiz_split =", 'quiz_split = "B"\nlk.check("quiz_split")')
    expect(quiz).to_contain_text("The model gets what it would have had")

    cell = run_cell(lesson, "skill_2025 =", "skill_2025 = 99\nlk.check('skill_2025')")
    expect(cell).to_contain_text("Not yet")
    expect(cell.get_by_text("Hint 2 of")).to_be_hidden()
    cell.get_by_text("Hint 1 of").click()
    expect(cell.get_by_text("Hint 2 of")).to_be_visible()
    run_cell(lesson, "skill_2025 =", "skill_2025 = 0.6\nlk.check('skill_2025')")
    expect(cell).to_contain_text("Correct")


def type_answer(page, text):
    editor = page.locator(".jp-FileEditor:visible")
    expect(editor).to_contain_text("For each mechanism, one paragraph")
    expect(editor.locator(".cm-content")).to_be_focused()
    page.keyboard.press("Control+End")
    page.keyboard.type(text)
    select_tab(page, "checkpoint.ipynb")


@pytest.mark.skipif(not BROWSER and not os.environ.get("CI"), reason="needs Chromium or Chrome")
def test_student_goes_from_welcome_to_downloaded_zip(page):
    welcome = wait_for_notebook(page, "Welcome to the validation lab")
    expect(welcome).to_contain_text("Next: 1. Random against chronological")
    welcome.locator("p", has_text="Next:").get_by_role("link").click()
    complete_exercises(page)

    # Nothing below saves a file by hand.
    select_tab(page, "Welcome.ipynb")
    expect(run_cell(welcome, "lk.show_progress")).to_contain_text("2 of 5 exercises")
    welcome.get_by_role("link", name="Portfolio: temporal").click()
    portfolio = wait_for_notebook(page, "Open the ledger")
    portfolio.get_by_role("link", name="drift.md").first.click()
    type_answer(page, "An unsaved answer.")
    registry_code = """import labkit as lk
data = lk.read_table("data/structured_validation_data.csv")
study = lk.Study(data, id="observation_id", time="observation_date", site="site")
lk.rolling_origin(study).save("temporal_fold_registry.csv")"""
    portfolio.locator(".cm-content", has_text='lk.check("registry")').fill(registry_code)
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()
    with page.expect_download() as download:
        portfolio.get_by_role("link", name="Download s1.temporal.labkit.zip").click()
    expect(portfolio).not_to_contain_text("Unsaved changes")
    assert download.value.suggested_filename == "s1.temporal.labkit.zip"
    with zipfile.ZipFile(download.value.path()) as archive:
        assert archive.read("drift.md").endswith(b"An unsaved answer.")
        assert b"rolling_origin" in archive.read("temporal_fold_registry.csv")
    expect(run_cell(portfolio, "lk.show_marks")).to_contain_text("zip is up to date")

    select_tab(page, "drift.md")
    type_answer(page, " A later thought.")
    expect(run_cell(portfolio, "lk.show_marks")).to_contain_text("zip is out of date")
    page.evaluate("window.jupyterapp = undefined")  # as in another front end
    expect(run_cell(portfolio, "lk.show_marks")).to_contain_text("Unsaved changes are not included")

    if os.name != "nt":  # the server has no terminal, so its default would be a login shell
        page.get_by_role("menuitem", name="File", exact=True).click()
        page.locator(".lm-Menu-item", has_text="New").first.click()
        with page.expect_websocket(lambda socket: "terminals" in socket.url) as terminal:
            page.locator('.lm-Menu [data-command="terminal:create-new"]').click()
        terminal.value.wait_for_event("framereceived", lambda frame: "stdout" in frame)
        page.locator(".jp-Terminal").click()
        page.keyboard.type("labkit check\n")
        terminal.value.wait_for_event("framereceived", lambda frame: "out of date" in frame)
