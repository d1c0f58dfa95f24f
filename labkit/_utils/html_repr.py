"""The registry through which a result gets its HTML in a notebook."""

from collections.abc import Callable
from functools import singledispatch
from html import escape

RENDERER_LOADERS: list[Callable[[], object]] = []
"""Functions that register renderers. They run on display, since renderers import matplotlib."""


@singledispatch
def render_html(result: object) -> str:
    """Return the HTML for `result`. The reporting layer registers a renderer for each type."""
    return f"<pre>{escape(repr(result))}</pre>"


class HTMLReprMixin:
    """Gives a result the `_repr_html_` method that Jupyter calls."""

    def _repr_html_(self) -> str:
        for load_renderers in RENDERER_LOADERS:
            load_renderers()
        return render_html(self)
