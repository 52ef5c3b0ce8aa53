"""What a stored model answers. `fixtures` holds this for the samples of each release, as that release gave it."""

from cbctool import api, load
from cbctool.options import GraphOptions


def answers(model, photos):
    """Probabilities, `known`, boxes, the parts that are shown, and the graph, as JSON."""
    loaded, photos = load(model, "cpu"), sorted(photos.iterdir())
    explained = [loaded.explain(photo) for photo in photos]
    graph = api.scg(model, options=GraphOptions(threshold=0))
    return {
        "probabilities": loaded.predict(photos).tolist(),
        "known": loaded.known(photos),
        "objects": [
            [[row[key] for key in ("label", "probability", "box")] for row in loaded.locate(p)] for p in photos
        ],
        "frames": [why["frame"] for why in explained],
        "parts": [
            [[part[key] for key in ("number", "side", "contribution")] for part in why["classes"][0]["parts"]]
            for why in explained
        ],
        "edges": [[*ends, edge["strength"], edge["components"]] for *ends, edge in graph.edges(data=True)],
    }
