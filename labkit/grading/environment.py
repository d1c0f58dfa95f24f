"""Identify what marks depend on: the module, labkit's code, Python and the installed libraries."""

import json
import re
import sys
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path

from packaging.utils import canonicalize_name

from labkit._utils.files import write_bytes
from labkit.course.assignments import HIDDEN_FILES
from labkit.course.modules import Module
from labkit.exceptions import LabkitError
from labkit.grading.intake.submission import DATA, compute_digest
from labkit.grading.store import INDEX
from labkit.io.archives import Files, list_directory, read_directory, read_entries

PACKAGE_DIRECTORY = Path(__file__).parents[1]
PYTHON_VERSION = "{}.{}".format(*sys.version_info)
# Every mark depends on these. Workers on other platforms may differ in the rest.
CORE_SOFTWARE = "labkit python geopandas numpy pandas pyproj scikit-learn scipy shapely xgboost"
VARIANTS_FILE = "variants.json"
IMPORTED_NAMES = re.compile(rb"(?:import|from(?= +[\w.]+ +import)) ([\w., ]+)")


def read_package_files() -> Files:
    """Return labkit's own code and page templates."""
    return read_directory(PACKAGE_DIRECTORY, skip=[PACKAGE_DIRECTORY / "bundled"])


def read_module_files(module: Module) -> Files:
    """Return the files of `module` that grading needs, under its name, without its solutions."""
    if not module.template.is_dir():
        raise LabkitError(f"{module.name} is not built yet. Run `labkit build {module.directory}`.")
    entries = list(list_directory(module.directory, skip=[module.source]))
    # Lessons, and any submissions or marks that an instructor keeps in the module's directory.
    excluded = {
        entry.path.parts[0]
        for entry in entries
        if entry.path.suffix in (".ipynb", ".zip") or entry.path.name == INDEX
    } - {DATA, HIDDEN_FILES}
    files = read_entries(entry for entry in entries if entry.path.parts[0] not in excluded)
    template = read_directory(module.template)
    files |= {f"template/{name}": content for name, content in template.items()}
    return {f"{module.name}/{name}": content for name, content in files.items()}


def find_roster(directory: Path) -> Path | None:
    """Return the copy of the roster in a release or in a marks directory, if there is one."""
    return next(directory.glob("roster.*"), None)


def replace_roster(roster: Path, directory: Path) -> None:
    """Copy `roster` to where `find_roster` finds it. Its suffix identifies its format."""
    previous, path = find_roster(directory), directory / f"roster{roster.suffix or '.csv'}"
    write_bytes(path, roster.read_bytes())
    if previous and not previous.samefile(path):  # a file system may ignore letter case
        previous.unlink()


def read_variants(directory: Path) -> dict[str, str]:
    """Return the name of each normalized student id's variant, in the release `directory`."""
    path = directory / VARIANTS_FILE
    return json.loads(path.read_bytes()) if path.is_file() else {}


def normalize_library_name(name: str) -> str:
    """Return a platform-independent distribution name: xgboost-cpu and xgboost are one library."""
    return canonicalize_name(name).removesuffix("-cpu")


@cache
def get_versions() -> dict[str, str]:
    """Return the version of Python and of every installed library, and labkit's code digest."""
    # In reverse, so that the copy that comes first on sys.path wins.
    headers = [distribution.metadata for distribution in metadata.distributions()][::-1]
    versions = {normalize_library_name(h["Name"]): h["Version"] for h in headers if "Name" in h}
    code = {
        name: content.replace(b"\r\n", b"\n")
        for name, content in read_package_files().items()
        if name.endswith(".py")
    }
    return versions | {"python": PYTHON_VERSION, "labkit": compute_digest(code)}


_map_distributions = cache(metadata.packages_distributions)


def select_versions(files: Files) -> dict[str, str]:
    """Return the versions of CORE_SOFTWARE, and of the libraries that `files` import by name."""
    sources = (content for name, content in files.items() if name.endswith((".py", ".ipynb")))
    imports = b" ".join(names for source in sources for names in IMPORTED_NAMES.findall(source))
    modules = set(re.findall(r"\w+", imports.decode()))
    # The map reads every library's file list, so it is built only for a name such as skimage.
    matched = {*sys.stdlib_module_names, *get_versions(), "sklearn"}
    unmatched = filter(PathFinder.find_spec, modules - matched)
    libraries = [name for module in unmatched for name in _map_distributions().get(module, ())]
    names = {*CORE_SOFTWARE.split(), *map(normalize_library_name, [*modules, *libraries])}
    return {name: version for name, version in get_versions().items() if name in names}


def compute_input_digest(files: Files, versions: dict[str, str], *settings: object) -> str:
    """Return a digest that changes with `files`, the software `versions` or the `settings`."""
    return compute_digest(files | {"": repr([sorted(versions.items()), *settings]).encode()})
