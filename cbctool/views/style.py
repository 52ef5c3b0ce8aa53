"""What all figures share: fonts, colours that colour-blind readers can tell apart, and how they are saved."""

import functools
import math
import os
import warnings
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any, ParamSpec, TypeVar

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.image import BboxImage
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox, TransformedBbox
from PIL import Image

from cbctool.runtime.files import StrPath, format_of, write_bytes
from cbctool.runtime.progress import log
from cbctool.text import printable

P = ParamSpec("P")
T = TypeVar("T")

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
BLUE, VERMILION, GREEN = COLOURS[:3]
GREY = "#666666"
YELLOW = (255, 214, 0)  # where a part is, in a photo
MARKERS = "osD^vPX"
DASHES = ("-", "--", ":", "-.")
WIDE_FONTS = ("Noto Sans CJK", "Source Han Sans", "PingFang", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode")
DPI = 160
MAX_PIXELS_A_SIDE = 12_000


@functools.cache
def _settings() -> Any:
    wide = sorted({font.name for font in fontManager.ttflist if font.name.startswith(WIDE_FONTS)})
    return {
        "font.family": ["DejaVu Sans", *wide[:2], "sans-serif"],
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,  # a class may be called $x_1$
        "text.usetex": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "cbctool",
        "pdf.fonttype": 42,
    }


def styled(function: Callable[P, T]) -> Callable[P, T]:
    """Run a function under cbctool's settings, leaving those of a calling program alone."""

    @functools.wraps(function)
    def run(*arguments: P.args, **keywords: P.kwargs) -> T:
        with matplotlib.rc_context(_settings()):
            return function(*arguments, **keywords)

    return run


def short(text: object, most: int = 28) -> str:
    """A user's text on one line of bounded length. The middle goes, because names often differ at their ends."""
    line = printable(text)
    return line if len(line) <= most else f"{line[: most - most // 3 - 1]}…{line[-(most // 3) :]}"


def file_title(path: str, most: int = 80) -> str:
    """A photo's name for a picture, which is passed on and so holds no absolute path."""
    return short(os.path.basename(path) if os.path.isabs(path) else path, most)


def reduced(photo: Image.Image, side: int) -> Image.Image:
    """A photo whose sides are at most this long."""
    scale = min(1, side / max(photo.size))
    return photo.resize((math.ceil(scale * photo.width), math.ceil(scale * photo.height)), reducing_gap=2)


def outline(axes: Axes, box: Sequence[float], colour: str, dashes: Any = "-", width: float = 1.3) -> None:
    """A box that shows on any photo."""
    left, top, right, bottom = box
    drawn = Rectangle((left, top), right - left, bottom - top, fill=False, ec=colour, lw=width, ls=dashes)
    axes.add_patch(drawn).set_path_effects([withStroke(linewidth=width + 1.1, foreground="white")])


class Page:
    """A figure whose parts are placed in inches from its top left corner."""

    def __init__(self, width: float, height: float) -> None:
        self.figure, self.width, self.height = Figure((width, height)), width, height

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        """Bare axes."""
        box = (left / self.width, 1 - (top + height) / self.height, width / self.width, height / self.height)
        axes = self.figure.add_axes(box)
        axes.set_axis_off()
        return axes

    def text(self, left: float, top: float, text: str, va: str = "top", **style: Any) -> None:
        """Text hanging from a point."""
        self.figure.text(left / self.width, 1 - top / self.height, text, va=va, **style)

    def thumbnail(self, left: float, top: float, side: float, pixels: Any) -> None:
        """A small picture, in the middle of a square. It has no axes, which take far longer to make than to draw."""
        values = np.asarray(pixels)
        height, width = side * np.array(values.shape[:2]) / max(values.shape[:2])
        inches = Bbox.from_bounds(left + (side - width) / 2, self.height - top - (side + height) / 2, width, height)
        self.figure.add_artist(BboxImage(TransformedBbox(inches, self.figure.dpi_scale_trans), data=values))


@styled
def rendered(figure: Figure, format: str, dpi: float = DPI) -> bytes:
    """A figure as a file's bytes, which hold no date."""
    out, undated = BytesIO(), {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(
            out, format=format, dpi=min(dpi, MAX_PIXELS_A_SIDE / max(figure.get_size_inches())), metadata=undated
        )
    if format != "svg" and any("missing from font" in str(warning.message) for warning in caught):
        log.warning("no font that matplotlib knows has every character of the names; SVG keeps them as text")
    return out.getvalue()


def save(figure: Figure, target: StrPath, format: str | None = None) -> None:
    """Write a figure, in the format that its name ends in unless one is given."""
    write_bytes(target, rendered(figure, format or format_of(target)))
