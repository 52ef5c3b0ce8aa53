"""The graph for print, with its strongest edges lettered and a sheet that says what each stands for."""

import math
import string
import textwrap
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from cbctool.graph.edges import EdgeDistance, EdgeDistances, Pair, Patches
from cbctool.graph.evidence import in_words
from cbctool.graph.scg import edge_part_names, strongest_first
from cbctool.text import sentence
from cbctool.views.layout import LINE, label_width, positions
from cbctool.views.style import BLUE, GREY, VERMILION, Page, short, styled

LETTERS = string.ascii_uppercase
MARGIN = 0.25
CELL, THUMBNAIL, SHOWN = 3.45, 0.5, 3
NOTE_LINE, LETTERS_AN_INCH = 0.14, 17
MEANING = (
    "Strength 0.8: one part is found in at least 80 % of the photos of both classes. "
    "The photos are those of the class that shows it less, and the intervals are at 95 %."
)
Edge = tuple[str, str, dict[str, Any]]


def _letter_place(start: np.ndarray, end: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The point of an edge nearest its middle that is clear of all boxes (x, y, half width, half height)."""
    points = [start + (end - start) * share for share in sorted(np.linspace(0.1, 0.9, 33), key=lambda s: abs(s - 0.5))]
    return max(points, key=lambda point: min(0, (abs(boxes[:, :2] - point) - boxes[:, 2:] - 7).max(1).min()))


def _network(axes: Axes, places: dict[str, np.ndarray], edges: list[Edge], colours: list[str]) -> None:
    widths = [min(3.5, 0.6 + 0.5 * math.sqrt(data["weight"])) for *_, data in edges]
    dashes = ["--" if colour == VERMILION else "-" for colour in colours]
    lines = [(places[u], places[v]) for u, v, _ in edges]
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=widths, linestyles=dashes))
    plate = {"boxstyle": "round,pad=0.25", "fc": "white", "ec": GREY, "lw": 0.5}
    for node, place in places.items():
        axes.text(place[0], place[1], short(node), ha="center", va="center", size=8, bbox=plate)
    boxes = np.array([[*place, label_width(short(node)) / 2, LINE / 2] for node, place in places.items()])
    for letter, (u, v, _), colour in zip(LETTERS, edges, colours):
        place = _letter_place(places[u], places[v], boxes)
        boxes = np.vstack([boxes, [*place, 6, 6]])
        disc = {"boxstyle": "circle,pad=0.15", "fc": colour, "ec": "white", "lw": 0.5}
        axes.text(place[0], place[1], letter, ha="center", va="center", size=7, weight="bold", color="white", bbox=disc)


def _entry(page: Page, left: float, top: float, edge: Edge, distance: EdgeDistance | None, patches: Patches) -> None:
    u, v, data = edge
    shared = patches.get(Pair((u, v)))
    facts = [f"part {short(shared[0].title)}" if shared else f"weight {data['weight']}"]
    facts += [short(", ".join(names.values()))] if not shared and (names := edge_part_names(data)) else []
    facts += [f"support {data['support']:.2f}"] if "support" in data else []
    facts += [f"distance {distance.distance}"] if distance else []
    page.text(left, top + 0.15, in_words(data), size=7, color=GREY)
    page.text(left, top + 0.28, ", ".join(facts), size=7, color=GREY)
    for side, name in enumerate((u, v)):
        x = left + side * (SHOWN * (THUMBNAIL + 0.01) + 0.1)
        page.text(x, top, short(name, 24), size=7.5)
        for i, example in enumerate(shared[0].patches[name][:SHOWN] if shared else ()):
            page.thumbnail(x + i * (THUMBNAIL + 0.01), top + 0.43, THUMBNAIL, example.pixels)


@styled
def draw(graph: nx.Graph, known: EdgeDistances, patches: Patches, remarks: list[str]) -> Figure:
    """The connected classes, sized so that their labels stay readable."""
    edges = strongest_first(graph)
    connected = graph.edge_subgraph(graph.edges) if edges else graph
    places = {node: np.array(place) for node, place in positions(connected, short).items()}
    corners = [np.add(place, (label_width(short(node)) / 2 + 12, LINE)) for node, place in places.items()]
    across, down = np.max([(1, 1), *corners], axis=0)
    width = max(across / 72, 2 * CELL) + 2 * MARGIN
    columns, row = int((width - 2 * MARGIN) / CELL + 1e-6), 1.08 if patches else 0.53
    notes = list(map(sentence, remarks))
    notes += [MEANING] * any("found" in data for *_, data in edges)
    notes += [f"{len(graph) - len(connected)} classes without an edge are not drawn."] * (len(connected) < len(graph))
    notes += ["Dashed: farther apart in the taxonomy than chance."] * any(k.surprising for k in known.values())
    lines = textwrap.wrap(" ".join(notes), int(LETTERS_AN_INCH * (width - 2 * MARGIN)))
    heading = 0.42 + NOTE_LINE * len(lines)
    sheet = heading + 0.2 + down / 72
    page = Page(width, sheet + math.ceil(min(len(edges), len(LETTERS)) / columns) * row + 0.1)
    title = f"{len(edges)} edges at threshold {graph.graph['threshold']:.3g}"
    page.text(MARGIN, 0.12, f"Shared Component Graph: {title}", size=10, weight="bold")
    for i, line in enumerate(lines):
        page.text(MARGIN, 0.34 + i * NOTE_LINE, line, size=7.5, color=GREY)
    axes = page.axes((width - across / 72) / 2, heading, across / 72, down / 72)
    related = [known.get(Pair(edge[:2])) for edge in edges]
    colours = [VERMILION if distance and distance.surprising else BLUE for distance in related]
    _network(axes, places, edges, colours)
    axes.set(xlim=(0, across), ylim=(down, 0))
    for i, (letter, edge, distance, colour) in enumerate(zip(LETTERS, edges, related, colours)):
        left, top = MARGIN + i % columns * CELL, sheet + i // columns * row
        page.text(left, top, letter, weight="bold", color=colour)
        _entry(page, left + 0.2, top, edge, distance, patches)
    return page.figure
