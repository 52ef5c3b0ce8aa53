"""The picture of why models decided as they did: a column for each model and class."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from PIL import Image

from cbctool.explain.attributions import ClassExplanation
from cbctool.explain.patches import crop
from cbctool.heads.base import Part
from cbctool.heads.lattice import Box
from cbctool.views.style import BLUE, GREY, VERMILION, Page, short, styled

WIDTH, GAP, MARGIN = 3.3, 0.3, 0.2
PHOTO, ROW, THUMBNAIL = 2.4, 0.56, 0.5
NEAREST_SHOWN = 2
TAG = 0.17  # inches that a part's letter needs


def enlarged(cells: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A lattice's values at each pixel of a photo of (width, height). The lattice spans the whole photo."""
    return np.asarray(Image.fromarray(cells.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))


def occlusion_mask(occlusion: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """White where the occluder explains the photo better than the class does."""
    return Image.fromarray((enlarged(occlusion, size) > 0).astype(np.uint8) * 255)


def _letters(case: ClassExplanation) -> list[tuple[str, Part, str]]:
    sides = [(part, BLUE) for part in case.favour] + [(part, VERMILION) for part in case.against]
    return [(chr(ord("A") + i), part, colour) for i, (part, colour) in enumerate(sides)]


def _boxes(axes: Axes, case: ClassExplanation, size: tuple[float, float]) -> None:
    """Boxes on a photo that is `size` inches, each with its letter at the nearest place that is still free."""
    taken = [np.reshape(part.box, (2, 2)).mean(0) for part in case.favour + case.against]
    step = TAG / np.array(size)
    places = [np.array([x, y]) for x in range(-3, 4) for y in range(-3, 4)]
    places.sort(key=lambda place: float(np.hypot(*place)))
    drawn: Counter[Box] = Counter()
    for letter, part, colour in _letters(case):
        grown = drawn[part.box] * step / 4  # parts found in one place get boxes around each other
        drawn[part.box] += 1
        (left, top), (right, bottom) = part.box[:2] - grown, part.box[2:] + grown
        dashes = "-" if colour == BLUE else (0, (2, 1))
        box = Rectangle((left, top), right - left, bottom - top, fill=False, ec=colour, lw=1.5, ls=dashes)
        axes.add_patch(box).set_path_effects([withStroke(linewidth=2.8, foreground="white")])
        options = (np.clip((left, top) + (place - 0.5) * step, step / 2, 1 - step / 2) for place in places)
        free = (at for at in options if all((abs(at - other) >= 0.99 * step).any() for other in taken))
        taken.append(next(free, np.array([left, top])))
        tag = {"boxstyle": "square,pad=0.15", "fc": colour, "ec": "white", "lw": 0.4}
        x, y = taken[-1]
        axes.text(x, y, letter, color="white", size=7, weight="bold", ha="center", va="center", bbox=tag)


def _map(page: Page, axes: Axes, photo: Image.Image, case: ClassExplanation, left: float, top: float) -> None:
    occlusion, extent = case.attribution.occlusion, (0, 1, 1, 0)
    cells = case.attribution.cells if occlusion is None else occlusion
    assert cells is not None
    limit, values = float(abs(cells).max()) or 1.0, enlarged(cells, photo.size)
    axes.imshow(photo.convert("L"), cmap="gray", vmin=0, vmax=255, extent=extent, aspect="auto")
    colours = "RdBu" if occlusion is None else "RdBu_r"
    shading = axes.imshow(values, cmap=colours, vmin=-limit, vmax=limit, alpha=0.65, extent=extent, aspect="auto")
    if occlusion is not None and values.min() < 0 < values.max() and min(photo.size) > 1:
        axes.contour(values, [0], colors="black", linewidths=0.9, extent=extent, origin="upper")
    bar = page.axes(left + 0.5, top + 0.05, WIDTH - 1.0, 0.07)
    bar.set_axis_on()
    page.figure.colorbar(shading, cax=bar, orientation="horizontal").ax.tick_params(labelsize=7, length=2, pad=1)
    caption = "each cell's term of the score" if occlusion is None else "occlusion map: red is hidden, blue is object"
    page.text(left + WIDTH / 2, top + 0.3, caption, ha="center", size=7.5, color=GREY)


def _finding(part: Part, against: bool) -> str:
    if not against:
        return "absent, as expected" if part.negative else f"match {part.match:.2f}"
    return f"{'unexpected,' if part.negative else 'match only'} {part.match:.2f}\ncosts {part.against:.3f}"


def _terms(page: Page, photo: Image.Image, case: ClassExplanation, left: float, top: float, rows: int) -> None:
    """The parts shown, then what else the score holds, then their sum."""
    right = left + WIDTH
    page.text(right, top, "term" if case.attribution.parts else "", ha="right", size=7, color=GREY)
    if any(case.nearest.values()):
        page.text(right - 0.55, top, "in training", ha="right", size=7, color=GREY)
    for i, (letter, part, colour) in enumerate(_letters(case)):
        y = top + 0.16 + i * ROW
        page.text(left, y + THUMBNAIL / 2, letter, color=colour, weight="bold", va="center")
        page.thumbnail(left + 0.16, y, THUMBNAIL, crop(photo, part.box))
        text = f"part {part.number}\n{_finding(part, colour != BLUE)}"
        page.text(left + 0.21 + THUMBNAIL, y + THUMBNAIL / 2, text, size=7, va="center")
        for j, patch in enumerate(case.nearest.get(part.number, [])[:NEAREST_SHOWN]):
            page.thumbnail(right - 0.53 - (NEAREST_SHOWN - j) * (THUMBNAIL + 0.02), y, THUMBNAIL, patch.pixels)
        page.text(right, y + THUMBNAIL / 2, f"{part.contribution:+.3f}", ha="right", va="center", size=8)
    others = len(case.attribution.parts) - len(case.favour) - len(case.against)
    lines = [(f"other parts ({others})" if case.attribution.parts else "all cells", case.rest)]
    lines += [("bias", case.attribution.baseline)] if case.attribution.baseline else []
    for i, (name, value) in enumerate([*lines, ("score", case.attribution.score)]):
        y, weight = top + 0.2 + rows * ROW + 0.17 * i, "bold" if name == "score" else "normal"
        page.text(left + 0.16, y, name, size=8, weight=weight)
        page.text(right, y, f"{value:+.3f}", ha="right", size=8, weight=weight)


@styled
def draw(title: str, photo: Image.Image, columns: Sequence[ClassExplanation]) -> Figure:
    """In each column: the photo with the parts boxed, the map if the head has one, and the terms of the score."""
    small = photo.copy()
    small.thumbnail((640, 640))
    scale = min(WIDTH / small.width, PHOTO / small.height)
    size = max(0.5, small.width * scale), max(0.5, small.height * scale)
    rows = max(len(_letters(case)) for case in columns)
    maps = any(case.attribution.cells is not None for case in columns)
    below = 1.0 + size[1] + 0.1 + maps * (size[1] + 0.5)
    page = Page(2 * MARGIN + len(columns) * (WIDTH + GAP) - GAP, below + rows * ROW + 0.8)
    page.text(MARGIN, 0.1, short(title, 40 * len(columns)), size=8, color=GREY)
    for i, case in enumerate(columns):
        left = MARGIN + i * (WIDTH + GAP)
        middle, inset = left + WIDTH / 2, left + (WIDTH - size[0]) / 2
        view = "" if case.attribution.viewpoint is None else f", viewpoint {case.attribution.viewpoint}"
        page.text(middle, 0.35, f"{short(case.head)}: {case.role}", ha="center", size=8, color=GREY)
        page.text(middle, 0.53, short(case.name, 32), ha="center", size=10, weight="bold")
        page.text(middle, 0.76, f"probability {100 * case.probability:.1f} %{view}", ha="center", size=8)
        axes = page.axes(inset, 1.0, *size)
        axes.imshow(small, extent=(0, 1, 1, 0), aspect="auto")
        axes.set_autoscale_on(False)
        _boxes(axes, case, size)
        if case.attribution.cells is not None:
            _map(page, page.axes(inset, 1.08 + size[1], *size), small, case, left, 1.08 + 2 * size[1])
        _terms(page, photo, case, left, below, rows)
    return page.figure
