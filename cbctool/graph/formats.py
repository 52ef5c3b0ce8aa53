"""Graphs as text: GML, GraphML, DOT and JSON."""

import json
import os
import re
from collections.abc import Callable
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np

from cbctool.errors import InputError, cause
from cbctool.graph.scg import MAX_EDGES
from cbctool.runtime.files import StrPath
from cbctool.text import read_text

MAX_GRAPH_BYTES = 128 << 20


def _number(value: float) -> str:
    """Without an exponent, which GML and DOT readers disagree on."""
    return str(value) if isinstance(value, int) else np.format_float_positional(value, trim="0")


def to_gml(graph: nx.Graph) -> str:
    """GML. Written here because igraph cannot read networkx's exponents or its entities for `"` and `&`."""

    def pairs(attributes: dict[str, Any]) -> str:
        return " ".join(f"{key} {text(value)}" for key, value in attributes.items())

    def text(value: Any) -> str:
        if not isinstance(value, str):
            return _number(value)
        escaped = value.replace("&", "&amp;").replace('"', "&quot;")
        return '"' + escaped.encode("ascii", "xmlcharrefreplace").decode() + '"'

    ids = {node: i for i, node in enumerate(graph)}
    lines = [pairs({key: value}) for key, value in ({"directed": 0} | graph.graph).items()]
    lines += [f"node [ {pairs({'id': ids[node], 'label': node} | data)} ]" for node, data in graph.nodes(data=True)]
    lines += [f"edge [ {pairs({'source': ids[u], 'target': ids[v]} | data)} ]" for u, v, data in graph.edges(data=True)]
    return "graph [\n" + "".join(f"  {line}\n" for line in lines) + "]\n"


def _labelled(graph: nx.Graph) -> nx.Graph:
    graph = graph.copy()
    nx.set_node_attributes(graph, {node: node for node in graph}, "label")
    return graph


def to_graphml(graph: nx.Graph) -> str:
    """GraphML, whose text every reader decodes alike."""
    body = "\n".join(nx.generate_graphml(_labelled(graph), named_key_ids=True))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'


def to_json(graph: nx.Graph) -> str:
    """networkx's node-link JSON."""
    return json.dumps(nx.node_link_data(_labelled(graph), edges="edges"), indent=1) + "\n"


def to_dot(graph: nx.Graph) -> str:
    """DOT. Graphviz expands backslashes and entities in a label, so both are escaped there."""

    def quoted(value: Any) -> str:
        text = value if isinstance(value, str) else _number(value)
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    def attributes(data: dict[str, Any]) -> str:
        return "[" + ", ".join(f"{key}={quoted(value)}" for key, value in data.items()) + "]"

    lines = [f"graph {attributes({'threshold': graph.graph['threshold'], 'overlap': 'false'})}"]
    lines += [f"{quoted(n)} {attributes({'label': n.replace('&', '&amp;')} | d)}" for n, d in graph.nodes(data=True)]
    lines += [f"{quoted(u)} -- {quoted(v)} {attributes(data)}" for u, v, data in graph.edges(data=True)]
    return "graph scg {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


WRITERS: dict[str, Callable[[nx.Graph], str]] = {"gml": to_gml, "graphml": to_graphml, "dot": to_dot, "json": to_json}


def _parse(text: str) -> nx.Graph:
    if text.startswith("<"):
        return nx.parse_graphml(text)
    if text.startswith("{"):
        data = json.loads(text)
        return nx.node_link_graph(data, edges="edges" if "edges" in data else "links")
    # Other tools repeat edges and write UTF-8; networkx takes the one only from a multigraph, and never the other.
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", re.sub(r"\bmultigraph\s+[01]\b", "", text), count=1)
    return nx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)


def read_graph(path: StrPath) -> nx.Graph:
    """A simple undirected graph from GML, GraphML or JSON. Every node has a `label`, which need not be unique."""
    if not os.path.isfile(path):
        raise InputError(f"{path} is not a file; name a graph from scg, or a model")
    if not (text := read_text(path, MAX_GRAPH_BYTES).strip()):
        raise InputError(f"{path} is empty: the command that wrote it failed; run that again")
    try:
        graph = nx.Graph(_parse(text))
    except (nx.NetworkXError, ParseError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = "it nests too deeply" if isinstance(error, RecursionError) else cause(error)[:80]
        raise InputError(
            f"{path} is not a model or a GML, GraphML or JSON graph ({reason}); make one with scg"
        ) from error
    if graph.number_of_edges() > MAX_EDGES:
        raise InputError(f"{path} has more than the limit of {MAX_EDGES:,} edges; score a part of it")
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    for node, data in graph.nodes(data=True):
        data["label"] = str(data.get("label", data.get("name", node)))
    return graph
