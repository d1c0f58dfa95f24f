"""`labkit mark` as markers use it: a real server, in a real browser."""

import re
import shutil
import subprocess
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import expect, sync_playwright

from labkit.grading.gradebook import read_class_rows
from labkit.grading.marks.journal import hash_values
from labkit.grading.store import open_store

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
RULE = "writing.why"
MARKUP = """**Bold** <script>document.title = "ran"</script>
<img src=x onerror="document.title='ran'">

[link](javascript:document.title='ran') ![image](picture.png) </textarea><form id="mark">"""

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]


class Server:
    def __init__(self, course):
        self.course, self.port = course, 0

    def start(self):
        command = self.course.build_command(
            "mark", self.course.out, "--no-open", "--port", self.port
        )
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1]
        self.port = urlsplit(self.url).port

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def read_marks(self):
        return {
            row.student.id: row.get_mark(RULE)
            for row in read_class_rows(open_store(self.course.out))
        }


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def server(graded_course):
    server = Server(graded_course)
    server.start()
    yield server
    server.kill()


@pytest.fixture
def open_page(browser, server):
    pages, errors = [], []

    def sign_in(marker, student=None):
        pages.append(page := browser.new_page())
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(server.url + (f"answers/{RULE}/{hash_values(student)}" if student else ""))
        page.keyboard.type(f"{marker}\n")
        page.get_by_role("button", name=marker).wait_for()
        return page

    yield sign_in
    for page in pages:
        page.close()
    assert not errors


def press_keys(page, *keys):
    """Press `keys` without a pause, then wait until the page has finished with them."""
    for key in keys:
        page.keyboard.press(key)
    page.locator("html:not([aria-busy=true])").wait_for()


def test_marker_marks_question_and_overrides_by_keyboard(server, open_page):
    page = open_page("Marker A")
    press_keys(page, "1")
    assert not re.search(r"\bs[1-4]\b", page.inner_text("body") + page.url.rpartition("/")[2])
    press_keys(page, "1", "2", "c", *"Say why", "Escape", "Enter", "2", "3", "3")
    press_keys(page, "c", *"say", "Tab", "Enter")
    expect(page.locator("#comment")).to_have_value("Say why")
    press_keys(page, "Enter", "p", *"9", "Enter")
    expect(page.locator("#status")).to_contain_text("from 0 to 4")
    press_keys(page, "p", *"half", "Enter")
    expect(page.locator("#status")).to_contain_text("a number, not 'half'")
    press_keys(page, "p", *"0,5", "Enter", "0", "z")
    expect(page.locator("#toolbar")).to_contain_text("3 of 3 marked")
    marks = server.read_marks()
    assert {mark.points for mark in marks.values()} == {3.5, 1.5, 0.5}
    assert marks["s3"].points == marks["s4"].points
    assert {(mark.points, mark.author) for mark in marks.values() if mark.comment == "Say why"} == {
        (3.5, "Marker A"),
        (1.5, "Marker A"),
    }

    press_keys(page, "e")
    page.get_by_label("Points of item 2").fill("1")
    press_keys(page, "Enter")
    assert {mark.points for mark in server.read_marks().values()} == {3, 1, 0.5}

    page.goto(f"{server.url}students/{hash_values('s1')}")
    page.get_by_text("Override", exact=True).click()
    page.get_by_label("Points for report.total").fill("5")
    press_keys(page, "Enter")
    expect(page.locator("#status")).to_contain_text("needs a reason")
    page.get_by_label("Reason for report.total").fill("Agreed on appeal")
    press_keys(page, "Escape")
    server.process.terminate()
    assert server.process.wait() == 0
    feedback = (server.course.out / "feedback/s1.html").read_text(encoding="utf-8")
    for text in ("gave 5 of 6", "gave 2 of 6", "off by one", "Agreed on appeal"):
        assert text in feedback
    assert "Agreed on appeal" in [row["comment"] for row in server.course.read_sheet()]


def test_two_markers_see_conflict_and_survive_restart(server, open_page):
    first, second = open_page("Marker A", "s1"), open_page("Marker B", "s1")
    expect(second.locator("#answer")).to_contain_text("Marker A has this answer open")
    press_keys(first, "1")
    press_keys(second, "2")
    versions = second.locator(".conflict .version")
    expect(versions).to_contain_text(["Marker A", "Marker B"])
    assert server.read_marks()["s1"].points is None
    versions.first.get_by_role("button").click()
    expect(second.locator("#points")).to_have_value("2")

    server.kill()
    second.keyboard.press("2")
    expect(second.locator("#status")).to_contain_text("does not answer")
    assert server.read_marks()["s1"].points == 2
    server.start()
    press_keys(second)
    assert server.read_marks()["s1"].points == 3.5
    press_keys(second, "z")
    assert server.read_marks()["s1"].points == 2


def test_server_keeps_markup_inert_and_rejects_foreign_requests(server, open_page):
    page = open_page("Marker A", "s1")
    server.course.submit_work("s1", MARKUP)
    server.course.grade()
    press_keys(page, "e")
    page.get_by_label("Points of item 2").fill("1")
    press_keys(page, "Enter")
    expect(page.locator("#answer")).to_contain_text("Bold")  # the answer that the form is now for
    page.fill("#comment", MARKUP)
    press_keys(page, "Escape")
    for url in (page.url, f"{server.url}feedback/s1.html"):
        response = page.goto(url)
        assert "script-src 'self'" in response.headers["content-security-policy"]
        expect(page.locator(".prose strong")).to_have_text("Bold")
        expect(page.locator(".prose")).to_contain_text("<script>")
        assert not page.locator("main :is(script, img, [href^=javascript], .prose form)").count()
        assert page.title() != "ran"

    for request in (
        Request(f"http://127.0.0.1:{server.port}/wrong/"),
        Request(server.url, headers={"Host": "marks.invalid"}),
        Request(f"{server.url}undo", b"", {"Origin": "http://marks.invalid"}),
    ):
        with pytest.raises(HTTPError, match="403"):
            build_opener(ProxyHandler({})).open(request)
    assert server.read_marks()["s1"].comment == MARKUP


def test_feedback_is_readable_at_360_px_and_complete_in_print(browser, stub_course):
    table = "|" + "column | " * 20 + "\n|" + "---|" * 20
    stub_course.submit_work("s1", f"{table}\n\n{'x' * 200}", points=2, error="a_long_name" * 9)
    stub_course.grade()
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.goto((stub_course.out / "feedback/s1.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    widths = [text.bounding_box()["width"] for text in page.locator(".card p").all()]
    assert min(widths) >= 290
    page.emulate_media(media="print")
    visible, stored = page.inner_text("main"), page.text_content("main")
    assert "".join(visible.split()) == "".join(stored.split())
    page.close()
