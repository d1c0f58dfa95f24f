"""Create a release for a roster, and assign each submission its variant and its group."""

import json
import secrets
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import mode
from unicodedata import normalize

from labkit._utils.files import create_temp_directory, stage_outputs, write_bytes, write_text
from labkit._utils.messages import format_list, pluralize
from labkit.course.build import find_stale_files
from labkit.course.handout import HANDOUT_FILE, write_index, write_variant
from labkit.course.modules import SECRET_FILE, Module
from labkit.course.new import copy_module
from labkit.course.release_settings import RELEASE_FILE, render_default_settings
from labkit.exceptions import LabkitError
from labkit.grading.environment import VARIANTS_FILE, find_roster, read_variants, replace_roster
from labkit.grading.intake.sources import Source
from labkit.grading.intake.submission import read_submission
from labkit.grading.lms.class_list import ClassList
from labkit.grading.lms.systems import read_class_list
from labkit.grading.store import Store
from labkit.grading.students import Student, to_single_line
from labkit.io.archives import create_zip, read_directory
from labkit.io.labels import normalize_label, slugify_name

HANDOUT_ZIP = "handout.zip"


def create_release(module: Module, roster: Path | None, directory: Path) -> list[str]:
    """Create or update the release in `directory`, and return notices for the instructor."""
    release = Module(directory.resolve())
    if not release.is_release and directory.exists() and any(directory.iterdir()):
        raise LabkitError(f"{directory} is already in use. Pass a new or empty directory as --out.")
    if (module.directory / HANDOUT_FILE).exists():
        raise LabkitError(f"{module.directory} is a handout. Pass the instructor's module.")
    if not (roster := roster or find_roster(release.directory)):
        raise LabkitError("A new release needs --roster.")
    class_list = read_class_list(roster)
    ids, groups = _list_ids(class_list), _list_groups(class_list)
    require_built(module)
    if release.is_release and _get_titles(module).isdisjoint(_get_titles(release)):
        raise LabkitError(f"{directory} is a release of another module. Pass a new --out.")
    module.render_notebooks(None)  # raises if the module has no portfolio
    if not release.is_release:
        write_text(directory / RELEASE_FILE, render_default_settings(module.rubric))
        write_text(directory / SECRET_FILE, secrets.token_hex(32))
    if module != release:
        with stage_outputs(directory, prune=("",)) as staging:
            copy_module(module, staging)
    previous, changed_ids = read_variants(directory), []
    variants: dict[str, str] = {}
    for name, lines in groups.items():
        # An assigned variant is kept, so that a student who joins a group takes the group's data.
        assigned = [next((previous[i] for i in ids[n] if i in previous), "") for n in lines]
        variant = mode([*filter(None, assigned)] or [name])
        variants |= {student_id: variant for line in lines for student_id in ids[line]}
        pairs = zip(lines, assigned, strict=True)
        changed_ids += [class_list.students[n].id for n, old in pairs if old not in ("", variant)]
    with create_temp_directory() as root:
        release.copy_public(public := root / release.name)
        file_names = {
            variant: write_variant(public, release.rubric, release.derive_variant(variant))
            for variant in set(variants.values())
        }
        write_index(public, {student_id: file_names[v] for student_id, v in variants.items()})
        write_text(directory / VARIANTS_FILE, json.dumps(previous | variants, indent=1))
        write_bytes(directory / HANDOUT_ZIP, create_zip(read_directory(root)))
    replace_roster(roster, directory)
    changed = f"These students changed group, and must start again: {format_list(changed_ids, 50)}."
    return [
        f"{pluralize(len(ids), 'student')}, in {pluralize(len(groups), 'variant')}.",
        *([changed] if changed_ids else []),
    ]


def require_built(module: Module) -> None:
    """Raise LabkitError if the tests of an assignment differ from those in its source."""
    if module.assignment and module.source.is_dir() and find_stale_files(module):
        raise LabkitError(f"{module.source} has changed. Run `labkit build {module.directory}`.")


def resolve_group_names(roster: Path, sources: list[Source]) -> list[Source]:
    """Attribute work under a group's name to a member, and set the `members` of each source.

    Moodle names a directory after the group or, before version 4.1, the group and the member.
    """
    class_list = read_class_list(roster)
    listed, column = class_list.students, class_list.sheet.get_column("group")
    groups = {k: lines for k, lines in _list_groups(class_list).items() if k != listed[lines[0]].id}
    by_group = {slugify_name(name): lines[0] for name, lines in groups.items()}
    group_lines = {line: lines for lines in groups.values() for line in lines}
    by_member = {(slugify_name(f"{column[n]}-{s.name}"), s.id): n for n, s in listed.items()}
    lines = class_list.match_students(source.student for source in sources)

    def resolve_source(source: Source) -> Source:
        student, name = source.student, source.student.name or source.student.id
        if (line := lines.get(student.id)) is None:
            line = by_group.get(slugify_name(_format_group_id(name)), -1)
            line = by_member.get((slugify_name(name), student.id), line)
            student = listed.get(line, student)
        group = _set_members(student, class_list, group_lines.get(line, []))
        return replace(source, student=student, members=group.members)

    return list(map(resolve_source, sources))


def assign_variants(module: Module, roster: Path, sources: list[Source]) -> list[Source]:
    """Return `sources` with their variants. A group becomes one source, which lists its members."""
    class_list, variants = read_class_list(roster), read_variants(module.directory)
    lines, ids = class_list.match_students(s.student for s in sources), _list_ids(class_list)
    by_line = defaultdict(list)
    for source in sources:
        by_line[lines.get(source.student.id, -1)].append(source)
    assigned = by_line[-1]
    for name, group_lines in _list_groups(class_list).items():
        if not (candidates := [source for line in group_lines for source in by_line[line]]):
            continue
        submitted = [source for source in candidates if source.entries]
        source = (submitted or candidates)[0]
        source = replace(source, variant=variants.get(ids[group_lines[0]][0]))
        if name != class_list.students[group_lines[0]].id:
            digests = {read_submission(s.entries, module).digest for s in submitted}
            flags = ("group_conflict",) * (len(digests) > 1)
            group = _set_members(replace(source.student, id=name), class_list, group_lines)
            source = replace(source, student=group, flags=flags)
        assigned.append(source)
    return assigned


def update_groups(module: Module, store: Store) -> None:
    """Give each stored group its current members. Remove empty groups, and members' own rows."""
    if not (module.is_release and (roster := find_roster(module.directory))):
        return
    groups = _list_groups(class_list := read_class_list(roster))
    students = [item for key, item in store.students.items() if key not in store.removed_ids]
    own_lines = class_list.match_students(students)  # a submission may have any of a row's ids
    for group in (student for student in store.students.values() if student.members):
        lines = groups.get(group.id, [])
        store.students[group.id] = _set_members(group, class_list, lines)
        member_ids = {key for key, line in own_lines.items() if line in lines}
        store.removed_ids |= member_ids if lines else {group.id}


def _set_members(group: Student, class_list: ClassList, lines: list[int]) -> Student:
    # A plain roster that matches an LMS's download has that LMS's ids.
    system = class_list.system or group.system
    members = tuple(replace(class_list.students[line], system=system) for line in lines)
    return replace(group, name=", ".join(m.name or m.id for m in members), members=members)


def _get_titles(module: Module) -> set[str]:
    """Return the names that identify `module` whatever its directory is called."""
    return set(module.notebook_names) if module.assignment else {module.rubric.title}


def _format_group_id(group: str) -> str:
    return group if group.casefold().startswith("group ") else f"group {group}"


def _list_groups(class_list: ClassList) -> dict[str, list[int]]:
    """Return the roster lines of each group. A student without one is listed under their id."""
    names: dict[str, str] = {}
    spellings: dict[str, str] = {}
    groups, column = defaultdict(list), class_list.sheet.get_column("group")
    for line, student in class_list.students.items():
        group = to_single_line(column[line])
        has_group = group.casefold() not in ("", "default group")  # Moodle's name for none
        name = _format_group_id(group) if has_group else student.id
        name = names.setdefault(normalize_label(name), name)
        key = slugify_name(normalize("NFKC", name))
        if has_group and (other := spellings.setdefault(key, name)) != name:
            raise LabkitError(
                f"The roster has '{other}' and, on line {line}, '{name}'. If they are one group, "
                "spell them alike. If not, give them names that differ in a letter or a digit."
            )
        groups[name].append(line)
    return groups


def _list_ids(class_list: ClassList) -> dict[int, list[str]]:
    """Return the normalized ids by which each roster line is known, starting with its own."""
    own = {line: normalize_label(student.id) for line, student in class_list.students.items()}
    columns = [*class_list.get_id_columns(), class_list.sheet.get_column("email")]
    others = {line: {normalize_label(column[line]) for column in columns} - {""} for line in own}
    counts = Counter(name for line in own for name in {own[line], *others[line]})
    if len(set(own.values())) < len(own):
        raise LabkitError("The roster has ids that differ only in letter case or spacing.")
    return {line: [own[line], *sorted(n for n in others[line] if counts[n] == 1)] for line in own}
