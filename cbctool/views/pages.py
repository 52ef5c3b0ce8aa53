"""HTML pages that need no network: the explorable graph, and the report that holds it."""

import base64
from functools import cache
from importlib.resources import files
from io import BytesIO
from typing import Any

import jinja2
import networkx as nx
from markupsafe import Markup
from PIL import Image

from cbctool.graph.edges import EdgeDistances, Pair, Patches
from cbctool.graph.scg import strongest_first
from cbctool.text import printable
from cbctool.views.layout import positions
from cbctool.views.style import short
from cbctool.views.tables import shown

MAX_ILLUSTRATED_EDGES = 600


def data_uri(content: bytes, media: str) -> str:
    """A file inside a page."""
    return f"data:{media};base64,{base64.b64encode(content).decode()}"


def jpeg_uri(image: Image.Image) -> str:
    """A photo inside a page."""
    out = BytesIO()
    image.save(out, "JPEG", quality=80)
    return data_uri(out.getvalue(), "image/jpeg")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"shown": shown, "jpeg": jpeg_uri, "printable": printable}
    environment.globals["shipped"] = lambda name: Markup((files(__package__) / name).read_text("utf-8"))
    return environment


def render(template: str, **values: Any) -> str:
    """A page in which all values are escaped."""
    return _environment().get_template(template).render(values)


def graph_data(
    graph: nx.Graph, wider: nx.Graph, known: EdgeDistances, patches: Patches, notes: list[str]
) -> dict[str, Any]:
    """What the graph's script shows. `wider` adds weaker edges, and has its own layout for when they are on."""
    layouts = [positions(one, short) for one in (graph, wider)]
    number = {node: i for i, node in enumerate(graph)}
    pictures: dict[str, int] = {}  # many edges show the same patch
    edges = []
    for u, v, data in strongest_first(wider):
        distance = known.get(Pair((u, v)))
        shared = [
            {
                "part": one.part,
                "sides": [[pictures.setdefault(jpeg_uri(p), len(pictures)) for p in one.patches[n]] for n in (u, v)],
            }
            for one in patches.get(Pair((u, v)), ())
        ]
        edges.append(
            data | {"ends": [number[u], number[v]], "kinship": distance and distance._asdict(), "shared": shared}
        )
    return {
        "threshold": graph.graph["threshold"],
        "lowest": wider.graph["threshold"],
        "nodes": [{"name": node, "short": short(node), "at": [layout[node] for layout in layouts]} for node in graph],
        "edges": edges,
        "notes": notes,
        "pictures": list(pictures),
    }


def graph_page(graph: nx.Graph, wider: nx.Graph, known: EdgeDistances, patches: Patches, notes: list[str]) -> str:
    """The graph alone."""
    return render("graph.html", graph=graph_data(graph, wider, known, patches, notes))
