"""The marks directory. Each result is saved as it arrives, so an interrupted run can resume."""

import io
import json
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from filelock import FileLock, Timeout

from labkit._utils import files
from labkit._utils.messages import format_suggestion
from labkit.checks import Marks, Rubric
from labkit.exceptions import LabkitError
from labkit.execution.run import Execution
from labkit.grading.students import Student, get_feedback_path, get_file_stem, to_single_line
from labkit.io.archives import Files, create_zip

INDEX = "class.json"
FORMAT = 2
# The stored keys. Format 1 has no "format" key, and lacks those that have a default.
STUDENT_KEYS = ("id", "name", "system", "late", "is_overdue", "upload_name", "penalty")
DIGEST_KEYS = ("submission_digest", "marker_digest", "setup_digest")
RECORD_KEYS = ("status", "cause", "variant", "protections", "flags", "fingerprint", *DIGEST_KEYS)
SYNC_KEYS = ("event_count", "last_cells", "seen_cells")
INDEX_KEYS = ("module", "marker_digest", *SYNC_KEYS, "deadline", "similar_groups")
RULE_KEYS = ("title", "points", "see", "guide", "hints")

Rules = dict[str, dict[str, Any]]  # the RULE_KEYS and "earlier_guides" of each rule, by id


@dataclass(frozen=True)
class Record:
    """One student's automatic result. It is valid while its three digests are unchanged."""

    status: str
    cause: str
    marks: Marks = field(default_factory=lambda: Marks(()))
    variant: str | None = None
    protections: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    """Reasons to doubt the result. Any of them holds the student back from export."""
    submission_digest: str = ""
    marker_digest: str = ""
    """Of the module, labkit's code and the libraries that they use."""
    setup_digest: str = ""
    """Of those, all other libraries, the limits and the sandbox mode."""
    fingerprint: tuple[int, ...] = field(default=(), repr=False)
    """The hashes of the student's own code."""


@dataclass(frozen=True)
class Run:
    """An executed notebook and the files that it wrote.

    The run can be reused while `input_digest` is unchanged. It is empty if nothing was executed.
    `reruns` holds a serialized run for each set of replaced tables, by their digest, and `refits`
    is that of `Work`. `input_digest` covers the library versions, so it validates both too.
    """

    execution: Execution
    output_files: Files = field(default_factory=dict)
    input_digest: str = ""
    reruns: Files = field(default_factory=dict)
    refits: dict[str, Any] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """Return the zip that is stored under runs/."""
        execution = {
            "notebook": self.execution.notebook,
            "status": self.execution.status,
            "cause": self.execution.cause,
            "cell": self.execution.cell_index,
            "protections": self.execution.protections,
        }
        record = {"format": FORMAT, "execution": execution, "inputs": self.input_digest}
        record["refits"] = self.refits
        files = {f"written/{name}": content for name, content in self.output_files.items()}
        files |= {f"reruns/{digest}": content for digest, content in self.reruns.items()}
        return create_zip({"run.json": json.dumps(record).encode(), **files}, zipfile.ZIP_STORED)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Parse a stored run of format 1 (which has no `format` key) or 2, or raise LabkitError."""
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
            record = json.loads(files.pop("run.json"))
            if record.get("format", 1) > FORMAT:
                raise LabkitError(f"A stored run has format {record['format']}. Upgrade labkit.")
            stored, digest = record["execution"], record["inputs"]
            notebook, status, cause = stored["notebook"], stored["status"], stored["cause"]
            protections = tuple(stored["protections"])
            execution = Execution(notebook, status, cause, stored["cell"], protections)
        except (zipfile.BadZipFile, json.JSONDecodeError, KeyError) as error:
            raise LabkitError(f"A stored run is corrupt ({error}). Pass --rerun.") from error
        reruns = {n.partition("/")[2]: files.pop(n) for n in [*files] if n.startswith("reruns/")}
        files = {name.removeprefix("written/"): data for name, data in files.items()}
        return cls(execution, files, digest, reruns, record.get("refits", {}))


@dataclass
class Store:
    """The contents of class.json, and access to the records and runs beside it."""

    directory: Path
    module: str
    students: dict[str, Student] = field(default_factory=dict)
    removed_ids: set[str] = field(default_factory=set)
    """Students who are out of the class. Their marks are kept in case they return."""
    marker_digest: str = ""
    """That of the latest `grade`. A record with another one is not comparable."""
    event_count: int = 0
    """The journal's length, by which the loss of one of its files is detected."""
    last_cells: Counter[str] = field(default_factory=Counter)
    """Digests of the cells of marks.csv when it was last read."""
    seen_cells: Counter[str] = field(default_factory=Counter)
    """The highest count that each cell digest has ever had."""
    title: str = ""
    report: str = ""
    rules: Rules = field(default_factory=dict)
    """With `title` and `report`, a copy from the rubric, so that pages render without it."""
    deadline: str = ""
    """The last --deadline, which applies until another is given."""
    similar_groups: list[tuple[list[str], float]] = field(default_factory=list)
    upgrade_notices: dict[str, list[str]] = field(default_factory=dict)
    """Student ids by message, from a migration. They are shown once, and not stored."""

    def copy_rubric(self, rubric: Rubric) -> None:
        """Set `title`, `report` and `rules` from `rubric`."""
        self.title, self.report = rubric.title, rubric.report
        previous_rules, self.rules = self.rules, {}
        for rule in rubric.rules:
            previous = previous_rules.get(rule.id, {})
            guides = [*previous.get("earlier_guides", ()), previous.get("guide")]
            self.rules[rule.id] = {key: getattr(rule, key) for key in RULE_KEYS}
            self.rules[rule.id]["earlier_guides"] = [g for g in guides if g and g != rule.guide]

    def save(self) -> None:
        """Write class.json."""
        index = {
            "format": FORMAT,
            "students": list(map(_serialize_student, self.students.values())),
            "removed_ids": sorted(self.removed_ids),
            **{key: getattr(self, key) for key in INDEX_KEYS},
            "rubric": [self.title, self.report, self.rules],
        }
        files.write_text(self.directory / INDEX, json.dumps(index, indent=1, default=str))

    def resolve_ids(
        self, option: str, ids: Collection[str] | None, keywords: Collection[str] = ()
    ) -> set[str]:
        """Return the student ids or `keywords` given for `option`; raise LabkitError for others."""
        student_ids = set(map(to_single_line, [ids] if isinstance(ids, str) else ids or ()))
        for student_id in student_ids - {*self.students, *keywords}:
            hint = format_suggestion(student_id, self.students)
            raise LabkitError(f"{option}: '{student_id}' is not in {self.directory}. {hint}")
        return student_ids

    def require_distinct_files(self, student_ids: Collection[str]) -> None:
        """Raise LabkitError if two students would share files, as letter case is ignored here."""
        if not (self.directory / INDEX.upper()).exists():
            return
        ids_by_stem: dict[str, str] = {}
        for student_id in (*self.students, *student_ids):
            other_id = ids_by_stem.setdefault(get_file_stem(student_id).lower(), student_id)
            if other_id != student_id:
                raise LabkitError(
                    f"The student ids '{other_id}' and '{student_id}' differ only in letter case, "
                    f"which the file system of {self.directory} ignores. Rename a submission."
                )

    def read_json(self, name: str) -> Any:
        """Parse the file `name` of the marks directory."""
        return json.loads((self.directory / files.encode_file_name(name)).read_bytes())

    def read_record(self, student_id: str) -> Record | None:
        """Return the last result, or None if there is no readable one."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(self._get_run_path(student_id, "json").read_bytes())
            marks = Marks.from_json(stored["marks"])
            return Record(marks=marks, **select_keys(stored, RECORD_KEYS))
        return None

    def read_run(self, student_id: str) -> bytes:
        """Return the serialized last run, which is empty if there is none."""
        path = self._get_run_path(student_id, "zip")
        return path.read_bytes() if path.exists() else b""

    def save_record(self, student_id: str, record: Record, run: bytes) -> None:
        """Write the run first, so that a record never describes a run that is not there."""
        files.write_bytes(self._get_run_path(student_id, "zip"), run)
        stored = {key: getattr(record, key) for key in RECORD_KEYS}
        stored |= {"format": FORMAT, "marks": record.marks.to_json()}
        files.write_text(self._get_run_path(student_id, "json"), json.dumps(stored))

    def _get_run_path(self, student_id: str, suffix: str) -> Path:
        return self.directory / files.encode_file_name(f"runs/{get_file_stem(student_id)}.{suffix}")


def select_keys(stored: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    """Return the items of a JSON object that are in the schema `keys`, with lists as tuples."""
    items = ((key, stored[key]) for key in keys if key in stored)
    return {key: tuple(value) if isinstance(value, list) else value for key, value in items}


def _serialize_student(student: Student) -> dict[str, Any]:
    members = list(map(_serialize_student, student.members))
    return {key: getattr(student, key) for key in STUDENT_KEYS} | {"members": members}


def _deserialize_student(stored: dict[str, Any]) -> Student:
    members = tuple(map(_deserialize_student, stored.get("members", ())))
    return Student(**select_keys(stored, STUDENT_KEYS), members=members)


def open_store(directory: Path) -> Store:
    """Read an existing marks directory of any format up to FORMAT."""
    try:
        index = json.loads((directory / INDEX).read_bytes())
        students = map(_deserialize_student, index["students"])
        store = Store(directory, index["module"], {student.id: student for student in students})
    except (OSError, ValueError, LookupError, TypeError):
        raise LabkitError(f"{directory} has no readable {INDEX}.") from None
    if "format" not in index:
        return _migrate_format_1(store)
    if index["format"] != FORMAT:
        raise LabkitError(f"{directory} has format {index['format']}. Upgrade labkit to read it.")
    store.removed_ids, store.marker_digest = set(index["removed_ids"]), index["marker_digest"]
    store.last_cells, store.seen_cells = Counter(index["last_cells"]), Counter(index["seen_cells"])
    store.event_count = index["event_count"]
    store.deadline = index.get("deadline", "")
    store.similar_groups = index.get("similar_groups", [])
    store.title, store.report, store.rules = index.get("rubric", ("", "", {}))
    return store


@contextmanager
def lock_directory(directory: Path, timeout: float = 60) -> Iterator[None]:
    """Exclude other writers of everything in `directory` but the journal, which needs no lock."""
    try:
        with FileLock(directory / ".lock", timeout):
            yield
    except Timeout:
        raise LabkitError(f"Another labkit command is writing to {directory}.") from None


def create_store(directory: Path, module: str) -> Store:
    """Open or start the marks of `module`, unless `directory` holds something else."""
    if (directory / INDEX).exists():
        store = open_store(directory)
        if store.module != module:
            raise LabkitError(f"{directory} holds marks for {store.module}. Choose another --out.")
        return store
    for name in ("gradebook.csv", "index.html", "runs", "journal"):
        if (directory / name).exists():
            raise LabkitError(
                f"{directory} has a {name} that labkit did not write. Choose another --out."
            )
    return Store(directory, module)


def _migrate_format_1(store: Store) -> Store:
    """Recover what format 1 kept outside class.json, and register its outputs as replaceable."""
    outputs, digests, resubmitted_ids = ["gradebook.csv", "index.html"], set(), []
    for student in list(store.students.values()):
        stem = get_file_stem(student.id)
        outputs += [f"results/{stem}.json", get_feedback_path(student.id)]
        with suppress(OSError, ValueError, LookupError):
            record = store.read_json(f"runs/{stem}.json")
            digests.add(record["marker_digest"])
            outputs += [f"questions/{rule['id']}.html" for rule in record["marks"]["rules"]]
            resubmitted_ids += [student.id] if record["resubmitted"] else []
            late = store.read_json(f"results/{stem}.json")["late"] or ""
            store.students[student.id] = replace(student, late=late)
    files.register_outputs(store.directory, set(map(files.encode_file_name, outputs)))
    stems = (files.decode_file_name(path.stem) for path in store.directory.glob("runs/*.json"))
    store.removed_ids = set(map(unquote, stems)) - store.students.keys()
    store.students |= {student_id: Student(student_id) for student_id in store.removed_ids}
    store.marker_digest = digests.pop() if len(digests) == 1 else ""
    store.upgrade_notices = {"Check these marks, which may be for earlier work": resubmitted_ids}
    return store
