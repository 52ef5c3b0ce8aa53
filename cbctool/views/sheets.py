"""A contact sheet of an images artifact."""

import numpy as np
from matplotlib.figure import Figure

from cbctool.data.conditions import table_order
from cbctool.data.images import Images
from cbctool.data.inputs import evenly_spaced
from cbctool.graph.names import readable
from cbctool.views.style import Page, short, styled

ROWS = 6
SIDE, GAP, MARGIN = 0.9, 0.2, 0.45
OUTLINE = "#F0E442"


@styled
def contact_sheet(images: Images) -> Figure:
    """A column a condition and a row a photo. The mask is outlined, and its share of the image is written below."""
    index, names = images.index, [*readable(images.index.classes), ""]
    conditions = sorted(set(index.conditions), key=table_order)
    page = Page(max(3, MARGIN + len(conditions) * (SIDE + 0.05) + 0.1), 0.55 + ROWS * (SIDE + GAP))
    for column, condition in enumerate(conditions):
        left, rows = MARGIN + column * (SIDE + 0.05), np.flatnonzero(index.conditions == condition)
        page.text(left + SIDE / 2, 0.1, short(condition, 12), ha="center", size=8)
        for line, row in enumerate(rows[evenly_spaced(len(rows), ROWS)]):
            top, picture = 0.3 + line * (SIDE + GAP), images.picture(row)
            axes = page.axes(left, top, SIDE, SIDE)
            axes.imshow(picture.rgb)
            if picture.mask and (mask := np.asarray(picture.mask) > 127).any():
                axes.contour(mask, [0.5], colors=OUTLINE, linewidths=0.7)
                page.text(left + SIDE / 2, top + SIDE + 0.02, f"{100 * mask.mean():.0f} %", ha="center", size=7)
            if column == 0:
                label = short(names[index.labels[row]], 16)
                page.text(MARGIN - 0.15, top + SIDE / 2, label, rotation=90, ha="center", va="center", size=7.5)
    page.text(MARGIN, page.height - 0.22, "Yellow: the mask, with its share of the image.", size=7.5)
    return page.figure
