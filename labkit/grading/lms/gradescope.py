"""Build a Gradescope autograder. Run as a module, this is that autograder's entry point."""

import json
import os
import sys
from contextlib import closing
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from labkit._utils.files import stage_outputs, write_text
from labkit.checks import Rubric
from labkit.course.modules import Module
from labkit.datasets.bundle import FIXTURES
from labkit.exceptions import LabkitError
from labkit.execution.limits import Limits
from labkit.execution.runner import Runner
from labkit.execution.sandbox import Sandbox, get_unavailable_reason
from labkit.grading import environment
from labkit.grading.intake.submission import read_submission
from labkit.grading.pipeline import EXAMPLE_CLASS, Outcome, Pipeline
from labkit.grading.release import require_built
from labkit.io.archives import create_zip, list_directory, read_directory
from labkit.io.labels import normalize_label

DISTRIBUTION = "validation-labkit"
SCRIPTS = ("setup.sh", "run_autograder")


def write_autograder(module: Module, path: Path) -> None:
    """Zip labkit, `module` without its solutions, and the library versions installed here."""
    require_built(module)
    package, module_files = environment.read_package_files(), environment.read_module_files(module)
    fixtures = read_directory(FIXTURES, skip=[EXAMPLE_CLASS])
    requirements = [r for r in metadata.requires(DISTRIBUTION) or [] if "extra ==" not in r]
    # Pin every platform's distribution of a library: the container runs Linux, whatever this does.
    constraints = [
        f"{name}=={version}"
        for name in (Requirement(requirement).name for requirement in requirements)
        if (version := environment.get_versions().get(environment.normalize_library_name(name)))
    ]
    files = {
        # Git may check the scripts out with CRLF on Windows.
        **{name: package[f"grading/lms/{name}"].replace(b"\r\n", b"\n") for name in SCRIPTS},
        "python-version": environment.PYTHON_VERSION.encode(),
        "requirements.txt": "\n".join(requirements).encode(),
        "versions.txt": "\n".join(constraints).encode(),
        **{f"labkit/{name}": content for name, content in package.items()},
        **{f"labkit/bundled/fixtures/{name}": content for name, content in fixtures.items()},
        **{f"module/{name}": content for name, content in module_files.items()},
    }
    with stage_outputs(path.parent) as staging_directory:
        (staging_directory / path.name).write_bytes(create_zip(files))


def run_autograder(root: Path) -> None:
    """Grade `root`/submission, and write `root`/results/results.json."""
    (directory,) = root.glob("source/module/*")
    module = Module(directory)
    entries = list(list_directory(root / "submission"))
    submission = read_submission(entries, module)
    if module.is_release:
        submission = replace(submission, variant=_find_variant(root, module))
    with closing(Runner()) as runner:
        pipeline = Pipeline(module, runner, Limits(), _prepare_sandbox(root))
        results = _format_results(pipeline.grade_submission(submission), module.rubric)
    write_text(root / "results" / "results.json", json.dumps(results, indent=1))


def _find_variant(root: Path, module: Module) -> str:
    """Return the variant of the submitter, whom Gradescope identifies by id and email."""
    users = json.loads((root / "submission_metadata.json").read_bytes())["users"]
    ids = [normalize_label(str(user.get(key) or "")) for user in users for key in ("sid", "email")]
    variants = environment.read_variants(module.directory)
    if not (matches := [variants[name] for name in ids if name in variants]):
        raise LabkitError(f"The roster of {module.name} has none of the ids {ids}.")
    return matches[0]


def _prepare_sandbox(root: Path) -> Sandbox:
    """Return a sandbox that hides the rubric and the results, which share the container."""
    if not get_unavailable_reason() or os.getuid() != 0:
        return Sandbox()
    for name in ("source", "results"):
        (root / name).mkdir(exist_ok=True)
        (root / name).chmod(0o700)
    return Sandbox("unprivileged")


def _format_results(outcome: Outcome, rubric: Rubric) -> dict[str, Any]:
    """Report the automatic rules as tests; written answers are marked in Gradescope itself."""
    if outcome.status == "marker_error":  # Gradescope then reports a failure, not a score of 0
        raise LabkitError(outcome.cause)
    manual_ids = {rule.id for rule in rubric.rules if rule.guide}
    hidden_ids = {rule.id for rule in rubric.rules if rule.hidden}
    tests = [
        {
            "name": f"{rule.title} ({rule.id})",
            "score": rule.points,
            "max_score": rule.max_points,
            "status": "passed" if rule.status == "pass" else "failed",
            "output": rule.message,
            "output_format": "text",
            "visibility": "after_published" if rule.id in hidden_ids else "visible",
        }
        for rule in outcome.marks.rules
        if rule.id not in manual_ids
    ]
    answers = [
        f"{rule.title} (up to {rule.max_points:g} points, by hand)\n{rule.answer or rule.message}"
        for rule in outcome.marks.rules
        if rule.id in manual_ids
    ]
    return {
        "score": outcome.marks.score,
        "output": "\n\n".join([outcome.cause or "Your notebook ran to its end.", *answers]),
        "output_format": "text",
        "tests": tests,
        "extra_data": {
            "status": outcome.status,
            "variant": outcome.variant,
            "protections": outcome.protections,
            "flags": outcome.flags,
        },
    }


if __name__ == "__main__":
    run_autograder(Path(sys.argv[1]))
