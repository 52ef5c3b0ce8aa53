"""Where a graph's classes go, in points, so that no two labels overlap."""

import unicodedata
from collections.abc import Callable

import networkx as nx
import numpy as np

LINE = 17.0
LETTER = 5.2
EDGE = 72.0
MARGIN = 12.0
MAX_FOR_STRESS = 200
ROUNDS = 150


def label_width(label: str) -> float:
    """A generous estimate at 8 points, padding included."""
    broad = sum(unicodedata.east_asian_width(c) in "WF" or c in "MWmw@" for c in label)
    return 10 + LETTER * (len(label) + 0.6 * broad + 0.2 * sum(map(str.isupper, label)))


def _separate(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Push overlapping boxes apart along their shorter way out; if that does not settle, spread everything."""
    needed = (sizes[:, None] + sizes) / 2
    for attempt in range(10 * ROUNDS):
        offsets = points[:, None] - points
        overlap = needed - abs(offsets)
        first, second = np.nonzero(np.triu((overlap > 0).all(-1), 1))
        if len(first) == 0:
            break
        axis = overlap[first, second].argmin(-1)
        push = (overlap[first, second, axis] / 2 + 1) * np.where(offsets[first, second, axis] < 0, -1, 1)
        np.add.at(points, (first, axis), push)
        np.add.at(points, (second, axis), -push)
        points *= 1.02 if attempt > ROUNDS * 50 / (50 + len(points)) / 3 else 1
    return points


def _cluster(graph: nx.Graph, nodes: list[str], widths: np.ndarray) -> np.ndarray:
    if len(nodes) <= 2:
        return np.array([[0.0, 0.6 * EDGE * i] for i in range(len(nodes))])
    at = {node: i for i, node in enumerate(nodes)}
    part = nx.empty_graph(len(nodes))
    part.add_edges_from((at[u], at[v]) for u, v in graph.edges(nodes))
    found = nx.spring_layout(part, seed=0)
    if len(nodes) <= MAX_FOR_STRESS:
        found = nx.kamada_kawai_layout(part, pos=found)
    points, ends = np.array([found[i] for i in range(len(nodes))], float), np.array(part.edges)
    points = points @ np.linalg.eigh(np.cov(points.T))[1][:, ::-1]  # the long way across
    points *= EDGE / max(1e-6, np.median(np.linalg.norm(points[ends[:, 0]] - points[ends[:, 1]], axis=1)))
    points[:, 0] *= max(1, (widths.mean() + 30) / EDGE)
    points[:, 1] *= 0.8
    return _separate(points, np.column_stack([widths + 22, np.full(len(nodes), LINE + 18)]))


def positions(graph: nx.Graph, shown: Callable[[str], str]) -> dict[str, tuple[float, float]]:
    """Each cluster laid out alone, then packed in rows from the largest, with the isolated classes last."""
    order = {node: i for i, node in enumerate(graph)}
    blocks = []
    for cluster in sorted(nx.connected_components(graph), key=len, reverse=True):
        nodes = sorted(cluster, key=order.__getitem__)
        widths = np.array([label_width(shown(node)) for node in nodes])
        points = _cluster(graph, nodes, widths)
        half = np.column_stack([widths, np.full(len(nodes), LINE)]) / 2 + (MARGIN if len(nodes) > 1 else 3)
        low, high = (points - half).min(0), (points + half).max(0)
        blocks.append((nodes, points - low, high - low))
    blocks.sort(key=lambda block: -block[2][1])
    width = max([1.25 * sum(size.prod() for *_, size in blocks) ** 0.5, 400, *(size[0] for *_, size in blocks)])
    placed: dict[str, tuple[float, float]] = {}
    x, y, tallest, joined = 0.0, 0.0, 0.0, True
    for nodes, points, size in blocks:
        if x + size[0] > width or joined != (len(nodes) > 1):
            x, y, tallest, joined = 0.0, y + tallest, 0.0, len(nodes) > 1
        placed |= {node: (round(x + px, 1), round(y + py, 1)) for node, (px, py) in zip(nodes, points.tolist())}
        x, tallest = x + float(size[0]), max(tallest, float(size[1]))
    return placed
