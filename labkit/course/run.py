"""Execute a module's lessons in clean directories, and check the files that they write."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from joblib import cpu_count

from labkit._utils.files import create_temp_directory, require_replaceable, stage_outputs
from labkit.checks import Marks, Work
from labkit.checks.rules import apply_rules
from labkit.course.build import execute_and_save_notebook
from labkit.course.modules import Module
from labkit.course.settings import SETTINGS_FILE, Settings, write_settings
from labkit.designs.folds import Folds
from labkit.evaluation.claims import ClaimMatrix, claim_matrix
from labkit.evaluation.cross_validation import evaluate
from labkit.evidence.audits import Audit, audit_folds
from labkit.exceptions import LabkitError

RULE_PREFIXES = ("registry.", "predictions.", "report.")


@dataclass(frozen=True)
class LessonResults:
    """The audit, marks and claims of the files that the lessons wrote."""

    audit: Audit
    marks: Marks
    claims: ClaimMatrix


def run_lessons(
    module: Module, output_directory: Path, on_lesson: Callable[[str], None] = lambda name: None
) -> LessonResults | None:
    """Run every lesson. Their files reach `output_directory` only if they pass the rules."""
    if any((output_directory / name).exists() for name in (SETTINGS_FILE, "rubric.py")):
        raise LabkitError(f"{output_directory} is a portfolio or a module. Use another --out.")
    if not module.lessons:
        raise LabkitError(f"{module.name} has no built lessons. To test it, use `labkit build`.")
    require_replaceable(output_directory, [lesson.name for lesson in module.lessons])
    with create_temp_directory() as root, ThreadPoolExecutor(cpu_count()) as pool:

        def run_lesson(lesson: Path) -> Path:
            write_settings(directory := root / lesson.stem, Settings(module.reference))
            module.write_data(directory)
            execute_and_save_notebook(Path(shutil.copy(lesson, directory)), lesson.name)
            on_lesson(lesson.stem)
            return directory

        ignore = shutil.ignore_patterns(SETTINGS_FILE, "__pycache__")
        for directory in pool.map(run_lesson, module.lessons):
            shutil.copytree(directory, root / "merged", ignore=ignore, dirs_exist_ok=True)
        results = _check_outputs(module, root / "merged")
        with stage_outputs(output_directory) as staging:
            shutil.copytree(root / "merged", staging, dirs_exist_ok=True)
    return results


def _check_outputs(module: Module, directory: Path) -> LessonResults | None:
    """Apply the module's rules to every design that the lessons saved, if it uses a registry."""
    work, rubric = module.create_work(directory), module.rubric
    has_registry_rule = any(rule.id.startswith("registry.") for rule in rubric.rules)
    if not has_registry_rule and not (directory / rubric.registry).is_file():
        return None
    folds = Folds.load(work.study, directory / rubric.registry)
    if not (audit := audit_folds(folds)):
        raise LabkitError(f"The lessons' registry fails its audit. {audit!r}")
    rubric = replace(rubric, designs=dict.fromkeys(folds.designs) | dict(rubric.designs))
    rules = [rule for rule in rubric.rules if rule.id.startswith(RULE_PREFIXES)]
    marks = apply_rules(rules, Work(rubric, directory, template=module.template))
    for rule in marks.rules:
        if rule.status != "pass":
            raise LabkitError(f"The lessons' files do not pass {rule.id}: {rule.message}")
    model = rubric.model(work) if rubric.model else None
    return LessonResults(audit, marks, claim_matrix(evaluate(work.study, folds, model)))
