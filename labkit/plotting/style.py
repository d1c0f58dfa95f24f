"""The figure class, colours and helpers that every plot shares."""

import base64
import io
import warnings
from collections.abc import Iterable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D
from matplotlib.text import Text

from labkit.plotting.colours import COLOURS

BLUE, ORANGE, GREEN = COLOURS["blue"], COLOURS["orange"], COLOURS["green"]
PURPLE, GREY = COLOURS["purple"], COLOURS["grey"]
ROLE_COLOURS = {"train": BLUE, "assess": ORANGE, "buffer": PURPLE, "unused": "#E5E5E5"}
# Common Linux, macOS and Windows fonts for the scripts that matplotlib's default font lacks.
FALLBACK_FONTS = ["Noto Sans CJK JP", "Noto Sans Thai", "Noto Sans Devanagari", "Arial Unicode MS"]
FALLBACK_FONTS += ["Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Leelawadee UI", "Nirmala UI"]


class Plot(Figure):
    """A matplotlib figure with alt text, which a notebook displays without pyplot.

    Parameters
    ----------
    alt : str
        A description for readers who cannot see the figure.
    width, height : float
        The size in inches.

    Examples
    --------
    >>> plot = Plot("Height rises with NDVI.")
    >>> lines = plot.subplots().plot([0.2, 0.8], [10, 40])
    >>> plot.savefig("height.png")
    """

    def __init__(self, alt: str = "", width: float = 7, height: float = 3.4) -> None:
        super().__init__(figsize=(width, height), layout="constrained")
        self.alt = alt

    def savefig(self, *args: Any, **options: Any) -> None:
        """Save the figure, using installed fallback fonts for non-ASCII labels."""
        installed = set(get_font_names())
        if fonts := [name for name in FALLBACK_FONTS if name in installed]:
            for text in self.findobj():
                if isinstance(text, Text) and not text.get_text().isascii():
                    text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *fonts])))
        with warnings.catch_warnings():
            # A missing glyph is visible as a box, so a warning per character adds nothing.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
            super().savefig(*args, **options)

    def encode_png(self) -> str:
        """Return the figure as a base64-encoded PNG."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
        return base64.b64encode(buffer.getvalue()).decode()

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, str], dict[str, object]]:
        data = {"image/png": self.encode_png(), "text/plain": self.alt}
        return data, {"image/png": {"alt": self.alt}}


def escape_label(text: object) -> str:
    """Escape dollar signs, which matplotlib would parse as mathematical text."""
    return str(text).replace("$", r"\$")


def add_legend(plot: Plot, handles: Iterable[Artist], title: str = "") -> None:
    """Add a horizontal legend above the axes."""
    options: dict[str, Any] = {"loc": "outside upper center", "ncols": 6, "columnspacing": 1.2}
    plot.legend(handles=list(handles), title=title, frameon=False, **options)


def make_legend_handle(label: str, colour: Any) -> Artist:
    """Return a legend entry with a round marker."""
    return Line2D([], [], marker="o", linestyle="", color=colour, label=label)
