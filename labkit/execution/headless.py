"""An IPython extension that makes interactive features harmless in a kernel with no user.

Debuggers return at once. Any Matplotlib backend other than inline becomes Agg, which like a GUI
backend keeps a figure open after `plt.show()` and across cells.
"""

import bdb
import os
import pdb
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

BACKEND_SETTERS = {"matplotlib": "use", "matplotlib.pyplot": "switch_backend"}


def load_ipython_extension(shell: Any) -> None:
    """Patch `shell`, pdb and Matplotlib. IPython calls this function by name."""
    ignore_call: Any = lambda *args, **kwargs: None  # noqa: E731
    bdb.Bdb.set_trace = pdb.Pdb.interaction = ignore_call  # type: ignore[method-assign]
    shell.enable_gui = ignore_call
    if os.getenv("LABKIT_MARKING"):  # unlike %pip, these raise an error outside their environment
        for name in ("conda", "mamba", "micromamba"):
            shell.register_magic_function(ignore_call, magic_name=name)
    shell.enable_matplotlib = _wrap_backend_setter(shell.enable_matplotlib)
    for name in BACKEND_SETTERS.keys() & sys.modules.keys():
        _patch_module(sys.modules[name])
    sys.meta_path.insert(0, _MatplotlibFinder())


def _wrap_backend_setter(set_backend: Callable[..., Any]) -> Callable[..., Any]:
    def set_headless_backend(backend: object = None, *args: Any, **kwargs: Any) -> Any:
        is_inline = backend is None or "inline" in str(backend)
        return set_backend(backend if is_inline else "agg", *args, **kwargs)

    return set_headless_backend


def _patch_module(module: ModuleType, execute: Callable[..., None] = lambda _: None) -> None:
    execute(module)
    name = BACKEND_SETTERS[module.__name__]
    setattr(module, name, _wrap_backend_setter(getattr(module, name)))


class _MatplotlibFinder:
    """Patches Matplotlib on import, so that a kernel which never plots need not import it."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in BACKEND_SETTERS else None
        if spec:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: _patch_module(module, execute)
        return spec  # type: ignore[no-any-return]
