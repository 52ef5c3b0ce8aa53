"""The explorable graph: the data that its scripts read, and the page that holds it alone."""

import json
import zlib
from typing import Any

from cbctool.graph.edges import EdgeDistances, Example, Pair, Patches
from cbctool.graph.explorable import Explorable
from cbctool.graph.scg import edge_components, edge_part_names, strongest_first
from cbctool.option_groups.common import Naming
from cbctool.store.catalogue import part_title
from cbctool.views.layout import positions
from cbctool.views.pages import jpeg_uri, render
from cbctool.views.style import file_title, short

MAX_ILLUSTRATED_EDGES = 600
EDGE_FIELDS = ("strength", "found", "photos", "low", "high", "part_strengths", "model_strengths")


class _Pictures:
    """The page's patches, each held once however many edges show it."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[str, tuple[float, ...], str], int] = {}

    def number(self, example: Example) -> int:
        spot = tuple(round(side, 3) for side in example.spot)
        key = (jpeg_uri(example.pixels), spot, file_title(example.image))
        return self.numbers.setdefault(key, len(self.numbers))

    def listed(self) -> list[dict[str, Any]]:
        return [{"uri": uri, "spot": spot, "photo": photo} for uri, spot, photo in self.numbers]


def _nodes(shown: Explorable) -> list[dict[str, Any]]:
    """Each class has a place for the graph's own threshold, and one for when the weaker edges are on."""
    layouts = [positions(graph, short) for graph in (shown.graph, shown.wider)]
    return [
        {
            "name": node,
            "short": short(node),
            "at": [layout[node] for layout in layouts],
            "nearest": shown.nearest.get(node),
        }
        for node in shown.graph
    ]


def _edges(shown: Explorable, known: EdgeDistances, patches: Patches, pictures: _Pictures) -> list[dict[str, Any]]:
    number = {node: i for i, node in enumerate(shown.graph)}
    edges = []
    for u, v, attributes in strongest_first(shown.wider):
        edge = {name: attributes[name] for name in EDGE_FIELDS if name in attributes}
        edge["ends"] = [number[u], number[v]]
        edge["parts"] = edge_components(attributes)
        edge["titles"] = {part: part_title(part, name) for part, name in edge_part_names(attributes).items()}
        edge["shared"] = [
            {"part": one.part, "sides": [[pictures.number(patch) for patch in one.patches[end]] for end in (u, v)]}
            for one in patches.get(Pair((u, v)), ())
        ]
        if kinship := known.get(Pair((u, v))):
            edge |= {"distance": kinship.distance, "ancestor": kinship.ancestor, "surprising": kinship.surprising}
        edges.append(edge)
    return edges


def graph_data(shown: Explorable, known: EdgeDistances, patches: Patches, naming: Naming) -> dict[str, Any]:
    """What the explorer shows. Edges are strongest first, and name their ends by position."""
    pictures = _Pictures()
    data = {
        "threshold": shown.graph.graph["threshold"],
        "lowest": shown.wider.graph["threshold"],
        "measured": shown.measured,
        "min_shared": shown.min_shared,
        "taxonomy": "Hierarchy" if naming.hierarchy else "WordNet",
        "chance": next((kinship.chance for kinship in known.values()), None),
        "nodes": _nodes(shown),
        "edges": _edges(shown, known, patches, pictures),
        "notes": shown.notes,
    }
    checksum = zlib.crc32(json.dumps(data).encode())
    return data | {"checksum": checksum, "pictures": pictures.listed()}


def graph_page(shown: Explorable, known: EdgeDistances, patches: Patches, naming: Naming) -> str:
    """The graph alone."""
    return render("graph.html", graph=graph_data(shown, known, patches, naming))
