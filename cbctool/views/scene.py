"""The picture of the objects that were located in a photo."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image

from cbctool.graph.names import readable
from cbctool.locating.objects import Found
from cbctool.views.masks import enlarged
from cbctool.views.style import BLUE, GREY, VERMILION, Page, file_title, outline, reduced, short, styled

AREA, MAX_SIDE, MIN_WIDTH, MARGIN, LINE = 27.0, 16.0, 5.0, 0.15, 0.18  # inches
MAP_SIDE = 128
UNSURE = 0.5
KEY = "Orange: what looks hidden. A dashed box is more likely wrong than right."


@styled
def draw(title: str, photo: Image.Image, found: Sequence[Found], classes: Sequence[str]) -> Figure:
    """The photo with each object's box, number and occlusion map, and below it a line an object."""
    scale = min((AREA / photo.width / photo.height) ** 0.5, MAX_SIDE / max(photo.size))
    width, height, names = max(0.3, scale * photo.width), max(0.3, scale * photo.height), readable(list(classes))
    below = 0.35 + height + 0.1
    page = Page(max(width, MIN_WIDTH) + 2 * MARGIN, below + LINE * (len(found) + 1) + MARGIN)
    page.text(MARGIN, 0.1, file_title(title, 70), size=8, color=GREY)
    axes = page.axes(MARGIN, 0.35, width, height)
    axes.imshow(reduced(photo, round(160 * max(width, height))), extent=(0, 1, 1, 0), aspect="auto")
    axes.set_autoscale_on(False)
    for i, one in reversed(list(enumerate(found))):
        left, top, right, bottom = one.box
        hidden = enlarged(one.occlusion, (MAP_SIDE, MAP_SIDE))[..., None] > 0
        axes.imshow(hidden * np.array([*to_rgb(VERMILION), 0.55]), extent=(left, right, bottom, top), aspect="auto")
        outline(axes, one.box, BLUE, "-" if one.probability >= UNSURE else (0, (2, 1)), 2.2)
        tag = {"boxstyle": "square,pad=0.2", "fc": BLUE, "ec": "white", "lw": 0.4}
        axes.text(left, top, str(i + 1), color="white", size=8, weight="bold", va="top", bbox=tag)
        figures = f"probability {100 * one.probability:.0f} %, {100 * one.hidden:.0f} % hidden"
        page.text(MARGIN, below + LINE * i, f"{i + 1}  {short(names[one.label], 40)}: {figures}")
    last = KEY if found else "No object of the model's classes was found."
    page.text(MARGIN, below + LINE * len(found), last, size=8, color=GREY)
    return page.figure
