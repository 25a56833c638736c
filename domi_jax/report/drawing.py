"""One look for every plot, drawn without pyplot and its global state."""

import base64
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING

from domi_jax.core.threads import ignoring_warnings
from domi_jax.report.tables import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GREY, BLUE, ORANGE, GREEN, RED = "#7a7f87", "#0072b2", "#e69f00", "#009e73", "#d55e00"
INK = "#20242a"
_FIXED_COLOURS = {"level0": GREY, "random": GREY, "level1": BLUE, "dpp": BLUE}
_FIXED_COLOURS |= {"level2": ORANGE, "greedy": GREEN}
_OTHER_COLOURS = ("#cc79a7", "#56b4e9", RED, "#6a3d9a", "#8c6d31", "#a6a800", "#17616e", "#b2182b")

_STYLE = {
    "text.parse_math": False,  # a name with dollar signs is no formula
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Plot:
    """A picture for a page, which embeds it by its `uri`."""

    png: bytes
    caption: str

    @property
    def uri(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


@dataclass(frozen=True)
class Canvas:
    """A figure that is being drawn."""

    figure: "Figure"

    def margins(
        self, left: float = 0.7, right: float = 0.2, top: float = 0.4, bottom: float = 0.55
    ) -> dict[str, float]:
        """A `gridspec_kw` from margins in inches. Automatic layout would take twice as long."""
        width, height = self.figure.get_size_inches()
        return {
            "left": left / width,
            "right": 1 - right / width,
            "top": 1 - top / height,
            "bottom": bottom / height,
        }

    def axes(self, **margins: float) -> "Axes":
        return self.figure.subplots(gridspec_kw=self.margins(**margins))

    def plot(self, caption: str = "") -> Plot:
        """The finished picture."""
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="png", metadata={"Software": None})
        return Plot(buffer.getvalue(), caption)


@contextmanager
def drawing(size: tuple[float, float], dpi: int = 110) -> Iterator[Canvas]:
    """A canvas of `size` inches. Within the block, the user's matplotlib settings do not apply."""
    from matplotlib import style
    from matplotlib.figure import Figure

    # A name in a script that the font lacks shows as boxes, and is legible in the tables.
    no_glyph = "Glyph .* missing|Matplotlib currently does not support"
    with ignoring_warnings(no_glyph), style.context(["default", _STYLE]):
        yield Canvas(Figure(figsize=size, dpi=dpi))


def short_label(name: object, width: int = 24) -> str:
    text = plain(name)
    return text if len(text) <= width else text[: width - 1] + "…"


def arm_colours(arms: Iterable[str]) -> dict[str, str]:
    others = cycle(_OTHER_COLOURS)
    return {arm: _FIXED_COLOURS.get(arm) or next(others) for arm in arms}
