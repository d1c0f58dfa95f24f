"""Honest validation of environmental models across time, across space, and across both."""

import lazy_loader

from labkit._utils.html_repr import RENDERER_LOADERS

__version__ = "0.2.0"

# The public names are listed in __init__.pyi. Each loads on first use, so commands start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _load_renderers() -> None:
    import labkit.reporting.notebook  # noqa: F401


RENDERER_LOADERS.append(_load_renderers)
