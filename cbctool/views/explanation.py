"""The picture of why models decided as they did: a column for each model and class, and a key."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from PIL import Image

from cbctool.data.photo import Picture
from cbctool.explain.attributions import ClassExplanation, leading
from cbctool.explain.patches import crop
from cbctool.heads.base import Part, Region
from cbctool.parts.lattice import Box
from cbctool.views.masks import REGION_COLOURS, enlarged, region_mask
from cbctool.views.style import BLUE, GREEN, GREY, VERMILION, YELLOW, Page, file_title, outline, reduced, short, styled

WIDTH, GAP, MARGIN = 3.5, 0.35, 0.2
SCENE, PHOTO, ROW, THUMBNAIL, LINE = 1.6, 2.4, 0.6, 0.54, 0.17
NEAREST_SHOWN = 2
TAG = 0.17  # inches that a part's letter needs
KEY_CHARACTERS = 17  # an inch
WHOLE = (0, 1, 1, 0)
KEY = {
    "scene": "The model looked at what is in the green box, which is enlarged below it.",
    "parts": "A part is a detail that the model learnt. A letter marks where it was found: in a solid blue box if it "
    "speaks for the class, in a dashed orange one if against. A part that was not found has no box.",
    "rows": "Beside each letter: where in the photo the part's evidence was read (yellow), and a close-up. Match runs "
    "from 0 to 1.",
    "nearest": "Framed in grey: the part as it looks in training photos.",
    "shared": "Like parts of the two classes are compared, such as head with head. What they give both is on one line, "
    "and a part's number is what it gives beyond that.",
    "score": "The numbers above a score add up to it. The class with the highest score is the answer.",
    "against": "What counts against a class is how much higher its score would be had the part been as expected.",
    "regions": "The lower photo shows what the model takes each place for.",
    "occluder": "What hides the object adds nothing to the score, nor does the background unless it is listed.",
    "cells": "The lower photo shows how much each place adds to the score (blue) or takes from it (red).",
}


class _Row(NamedTuple):
    letter: str
    side: str
    part: Part

    @property
    def colour(self) -> str:
        return VERMILION if self.side == "against" else BLUE


def _rows(case: ClassExplanation) -> list[_Row]:
    """A part that gives the class no lead over the other has no row."""
    sides = case.sides | {"for": leading(case.sides["for"])}
    sided = [(side, part) for side, parts in sides.items() for part in parts]
    return [_Row(chr(ord("A") + i), side, part) for i, (side, part) in enumerate(sided)]


def _boxes(axes: Axes, rows: Sequence[_Row], size: tuple[float, float]) -> None:
    """Boxes on a photo that is `size` inches, each with its letter at the first corner that is still free."""
    boxed = [(row, row.part.box) for row in rows if row.part.box]
    step = TAG / np.array(size)
    taken: list[np.ndarray] = []
    drawn: Counter[Box] = Counter()
    for row, box in boxed:
        grown = drawn[box] * step / 4  # parts found in one place get boxes around each other
        drawn[box] += 1
        (left, top), (right, bottom) = box[:2] - grown, box[2:] + grown
        dashes = (0, (2, 1)) if row.side == "against" else "-"
        outline(axes, (left, top, right, bottom), row.colour, dashes)
        corners = np.array([(left, top), (right, top), (left, bottom), (right, bottom)])
        outwards = np.sign(corners - corners.mean(0)) * step
        options = np.clip(np.concatenate([corners + reach * outwards for reach in (0.2, 1.2)]), step / 2, 1 - step / 2)
        free = (at for at in options if all((abs(at - other) >= 0.99 * step).any() for other in taken))
        taken.append(next(free, np.array([left, top])))
        tag = {"boxstyle": "square,pad=0.15", "fc": row.colour, "ec": "white", "lw": 0.4}
        x, y = taken[-1]
        axes.text(x, y, row.letter, color="white", size=7, weight="bold", ha="center", va="center", bbox=tag)


def _map_kind(case: ClassExplanation) -> str | None:
    """Regions are drawn once, under the predicted class: under a wrong one they would say little of the photo."""
    if case.attribution.regions is not None:
        return "regions" if case.role == "predicted" else None
    return None if case.attribution.cells is None else "cells"


def _has_all_regions(case: ClassExplanation) -> bool:
    regions = case.attribution.regions
    return case.attribution.occlusion is not None and regions is not None and bool((regions == Region.BACKGROUND).any())


def _map(page: Page, axes: Axes, photo: Image.Image, case: ClassExplanation, left: float, top: float) -> None:
    """The regions or else each cell's term, over the photo in grey, with their legend at `top`."""
    attribution = case.attribution
    axes.imshow(photo.convert("L"), cmap="gray", vmin=0, vmax=255, extent=WHOLE, aspect="auto")
    if attribution.regions is not None:
        mask = region_mask(attribution.regions, attribution.occlusion, photo.size)
        axes.imshow(mask.convert("RGB"), alpha=0.55, extent=WHOLE, aspect="auto")
        regions = [Region.OBJECT, Region.BACKGROUND, *([] if attribution.occlusion is None else [Region.OCCLUDER])]
        swatches = [Patch(fc=REGION_COLOURS[r], ec=GREY, lw=0.5, alpha=0.7, label=r.name.lower()) for r in regions]
        page.axes(left, top, WIDTH, 0.25).legend(handles=swatches, loc="center", ncols=3, fontsize=7.5)
    elif attribution.cells is not None:
        limit, values = float(abs(attribution.cells).max()) or 1.0, enlarged(attribution.cells, photo.size)
        shading = axes.imshow(values, cmap="RdBu", vmin=-limit, vmax=limit, alpha=0.65, extent=WHOLE, aspect="auto")
        bar = page.axes(left + 0.5, top + 0.05, WIDTH - 1.0, 0.07)
        bar.set_axis_on()
        page.figure.colorbar(shading, cax=bar, orientation="horizontal").ax.tick_params(labelsize=7, length=2, pad=1)


def _heat_map(photo: Image.Image, heat: np.ndarray) -> np.ndarray:
    """The whole photo, dimmed, with the part's evidence in yellow."""
    small = reduced(photo, 160).convert("L")
    strength = enlarged(heat, small.size).clip(0)[..., None]
    strength /= strength.max() or 1
    return (0.6 * np.asarray(small)[..., None] * (1 - strength) + strength * YELLOW).astype(np.uint8)


def _finding(row: _Row) -> str:
    if row.side == "absent":
        return "this part is absent,\nas it should be"
    if row.part.box is None:
        return "this part is missing"
    return f"match {row.part.match:.2f}" + (",\nbut unexpected" if row.side == "against" else "")


def _row(page: Page, photo: Image.Image, case: ClassExplanation, row: _Row, left: float, top: float) -> None:
    part, middle, step = row.part, top + THUMBNAIL / 2, THUMBNAIL + 0.02
    page.text(left, middle, row.letter, color=row.colour, weight="bold", va="center")
    left_over = left + 0.16
    if part.box:
        if part.heat is not None:
            page.thumbnail(left_over, top, THUMBNAIL, _heat_map(photo, part.heat))
        page.thumbnail(left_over + step, top, THUMBNAIL, crop(photo, part.box))
        left_over += 2 * step + 0.03
    name = f"{short(part.name, 18)}\n" if part.name else ""
    page.text(left_over, middle, f"part {part.number}\n{name}{_finding(row)}", size=6.5, va="center")
    room = NEAREST_SHOWN - bool(part.box)
    for j, patch in enumerate(case.nearest.get(part.number, [])[:room]):
        axes = page.axes(left + WIDTH - 0.55 - (room - j) * step, top, THUMBNAIL, THUMBNAIL)
        axes.imshow(patch.pixels)
        axes.add_patch(Rectangle((0, 0), 1, 1, transform=axes.transAxes, fill=False, ec="#AAAAAA", lw=3))
    number = f"\N{MINUS SIGN}{part.against:.3f}" if row.side == "against" else f"{part.lead:+.3f}"
    page.text(left + WIDTH, middle, number, ha="right", va="center", size=8, color=row.colour)


def _lines(case: ClassExplanation) -> Iterator[tuple[str, float | None] | _Row]:
    """From the top: the parts in favour, what else the score holds, their sum, and then the parts against."""
    rows, attribution = _rows(case), case.attribution
    against = [row for row in rows if row.side == "against"]
    if len(against) < len(rows):
        yield "What speaks for it, and not for the other", None
    yield from (row for row in rows if row.side != "against")
    if case.shared:
        yield "what both classes have", case.shared
    listed = case.shared + sum(row.part.lead for row in rows if row.side != "against")
    others = case.rest + sum(part.contribution for part in case.parts) - listed
    yield "all else" if case.shared or len(against) < len(rows) else "all evidence", others
    if attribution.baseline:
        yield "bias" if attribution.regions is None else "background", attribution.baseline
    yield "score", attribution.score
    if against:
        yield "What counts against it", None
        yield from against


def _height(line: tuple[str, float | None] | _Row) -> float:
    if isinstance(line, _Row):
        return ROW
    return LINE + 0.12 * (line[1] is None)


def _terms(page: Page, photo: Image.Image, case: ClassExplanation, left: float, top: float) -> None:
    for line in _lines(case):
        if isinstance(line, _Row):
            _row(page, photo, case, line, left, top)
        elif line[1] is None:
            page.text(left, top + 0.1, line[0], size=8, weight="bold", color=GREY)
        else:
            weight = "bold" if line[0] == "score" else "normal"
            page.text(left + 0.16, top, line[0], size=8, weight=weight)
            page.text(left + WIDTH, top, f"{line[1]:+.3f}", ha="right", size=8, weight=weight)
        top += _height(line)


def _has_scene(columns: Sequence[ClassExplanation]) -> bool:
    return any(case.frame != (0, 0, 1, 1) for case in columns)


def _key(columns: Sequence[ClassExplanation], width: float) -> list[str]:
    """The lines that explain what this picture holds."""
    applies = {
        "scene": _has_scene(columns),
        "parts": any(case.parts for case in columns),
        "rows": any(row.part.box for case in columns for row in _rows(case)),
        "nearest": any(case.nearest for case in columns),
        "shared": any(case.shared for case in columns),
        "score": True,
        "against": any(case.sides["against"] for case in columns),
        "occluder": any(_has_all_regions(case) for case in columns),
    } | {kind: True for case in columns if (kind := _map_kind(case))}
    sentences = [text for name, text in KEY.items() if applies.get(name)]
    return [line for text in sentences for line in textwrap.wrap(text, int(KEY_CHARACTERS * width))]


def _fitted(photo: Image.Image, height: float) -> tuple[Image.Image, tuple[float, float]]:
    """A small copy of a photo, and its size in inches in a column."""
    scale = min(WIDTH / photo.width, height / photo.height)
    return reduced(photo, 640), (max(0.5, photo.width * scale), max(0.5, photo.height * scale))


def _shown(page: Page, photo: Image.Image, size: tuple[float, float], middle: float, top: float) -> Axes:
    axes = page.axes(middle - size[0] / 2, top, *size)
    axes.imshow(photo, extent=WHOLE, aspect="auto")
    axes.set_autoscale_on(False)
    return axes


@styled
def draw(title: str, picture: Picture, columns: Sequence[ClassExplanation]) -> Figure:
    """In each column: what the head looked at with the parts boxed, its map if it has one, and the terms of the score.

    Where that is an object in a scene, the scene stands above it.
    """
    photos = {case.frame: picture.cropped(case.frame).rgb for case in columns}
    fitted = {frame: _fitted(photo, PHOTO) for frame, photo in photos.items()}
    scene = _fitted(picture.rgb, SCENE) if _has_scene(columns) else None
    top, height = 1.0 + (scene[1][1] + 0.08 if scene else 0), max(size[1] for _, size in fitted.values())
    below = top + height + 0.05 + any(map(_map_kind, columns)) * (height + 0.35)
    bottom = below + max(sum(map(_height, _lines(case))) for case in columns) + 0.15
    width = len(columns) * (WIDTH + GAP) - GAP
    key = _key(columns, width)
    page = Page(width + 2 * MARGIN, bottom + 0.135 * len(key) + 0.35)
    page.text(MARGIN, 0.1, file_title(title, 40 * len(columns)), size=8, color=GREY)
    for i, case in enumerate(columns):
        left, (small, size) = MARGIN + i * (WIDTH + GAP), fitted[case.frame]
        middle, inset = left + WIDTH / 2, left + (WIDTH - size[0]) / 2
        page.text(middle, 0.35, f"{short(case.head)}: {case.role}", ha="center", size=8, color=GREY)
        page.text(middle, 0.53, short(case.name, 32), ha="center", size=10, weight="bold")
        page.text(middle, 0.76, f"probability {100 * case.probability:.1f} %", ha="center", size=8)
        if scene:
            outline(_shown(page, *scene, middle, 1.0), case.frame, GREEN)
        _boxes(_shown(page, small, size, middle, top), _rows(case), size)
        if _map_kind(case):
            _map(page, page.axes(inset, top + 0.08 + height, *size), small, case, left, top + 0.08 + height + size[1])
        _terms(page, photos[case.frame], case, left, below)
    page.text(MARGIN, bottom, "Key", size=8, weight="bold", color=GREY)
    for i, line in enumerate(key):
        page.text(MARGIN, bottom + 0.18 + 0.135 * i, line, size=7, color=GREY)
    return page.figure
