"""Modules are copied into users' directories, so they may import only the stable API."""

import ast

import pytest

from labkit.course.modules import Module, list_bundled_modules
from labkit.course.new import STARTER


def list_imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("module", [*list_bundled_modules(), Module(STARTER)], ids=lambda m: m.name)
def test_module_imports_only_public_api_and_own_files(module):
    import labkit
    import labkit.datasets

    allowed = {"labkit", *(f"labkit.{name}" for name in labkit.__all__)}
    allowed |= {f"labkit.datasets.{name}" for name in labkit.datasets.__all__}
    own_files = {path.stem for path in module.directory.glob("support/*.py")}
    paths = list(module.directory.rglob("*.py"))
    assert paths
    for path in paths:
        for name in list_imports(path):
            package, *parts = name.split(".")
            assert package != "lessons", path
            assert package != "support" or parts[0] in own_files, (path, name)
            if package == "labkit" and name not in allowed:
                assert parts[0] == "checks" and "._" not in name, (path, name)
