"""The picture and the page of `parts`."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.figure import Figure

from cbctool.views import pages
from cbctool.views.part_cards import Card
from cbctool.views.style import GREY, Page, short, styled

MARGIN, THUMBNAIL, GAP, HEADING = 0.2, 0.95, 0.25, 0.38
MAX_IN_A_COLUMN = 25
LETTERS_AN_INCH = 16
KEY = "A yellow frame marks where the part matches best, in a close-up and in the whole photo."
IMPORTANCE = (
    "Importance is what held-out photos lose without the part: 0.1 is as if each photo of one class lost 10 points of "
    "probability."
)
AUC = (
    "AUC is the chance that a held-out photo of the part's class matches it better than one of the other class: 1 is "
    "always, and 0.5 is guessing. Beside each part is the like place in the other class."
)


def _key(cards: Sequence[Card], left_out: int) -> str:
    sentences = [KEY, AUC * any(len(card.sides) > 1 for card in cards)]
    sentences.append(IMPORTANCE * any("importance" in card.figures for card in cards))
    sentences.append(f"The other {left_out:,} parts are not shown; --part picks any of them." * (left_out > 0))
    return " ".join(filter(None, sentences))


def page(title: str, cards: Sequence[Card], left_out: int) -> str:
    """One offline HTML page."""
    return pages.render("parts.html", title=title, key=_key(cards, left_out), cards=cards)


@styled
def draw(title: str, cards: Sequence[Card], left_out: int) -> Figure:
    """A row a part, in as many columns as it takes."""
    step = 2 * THUMBNAIL + 0.1
    side_width = max(2, *(len(shown) for card in cards for _, shown in card.sides)) * step + GAP
    card_width, card_height = len(cards[0].sides) * side_width, HEADING + THUMBNAIL + 0.15
    columns = math.ceil(len(cards) / MAX_IN_A_COLUMN)
    rows = math.ceil(len(cards) / columns)
    key = textwrap.wrap(_key(cards, left_out), int(LETTERS_AN_INCH * card_width))
    first = 0.5 + 0.15 * len(key)
    sheet = Page(columns * card_width - GAP + 2 * MARGIN, first + rows * card_height)
    sheet.text(MARGIN, 0.12, short(title, int(10 * card_width)), size=11, weight="bold")
    for i, line in enumerate(key):
        sheet.text(MARGIN, 0.36 + 0.15 * i, line, size=7.5, color=GREY)
    for i, card in enumerate(cards):
        left, top = MARGIN + i // rows * card_width, first + i % rows * card_height
        heading = ": ".join(filter(None, [short(card.title, int(6 * card_width)), card.figures]))
        sheet.text(left, top + 0.04, heading, size=9, weight="bold")
        for j, (caption, shown) in enumerate(card.sides):
            x = left + j * side_width
            sheet.text(x, top + 0.22, short(caption, int(12 * side_width)), size=8, color=GREY)
            for k, one in enumerate(shown):
                sheet.thumbnail(x + k * step, top + HEADING, THUMBNAIL, one.close_up)
                sheet.thumbnail(x + k * step + THUMBNAIL + 0.02, top + HEADING, THUMBNAIL, one.whole)
    return sheet.figure
