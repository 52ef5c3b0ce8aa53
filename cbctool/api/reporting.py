"""report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from cbctool.api.applying import Classifiers, ready, tallies_of
from cbctool.api.artifacts import describe_model
from cbctool.api.common import named_models
from cbctool.api.explaining import class_numbers, each_image, members_of
from cbctool.api.sharing import EdgeParts, require_shared_class
from cbctool.data.images import Images, Selection
from cbctool.data.inputs import FITTING, TESTING, Paths, as_list, open_each, open_images, spread
from cbctool.errors import listing
from cbctool.features.extract import FeatureStream
from cbctool.features.patches import ANY_CLASS, NEAREST, Survey, survey
from cbctool.graph.names import readable
from cbctool.graph.scg import build, statistics, strongest_first, weaker
from cbctool.models.explanation import cases
from cbctool.options import DEFAULT_THRESHOLD, Compute, Extraction, GraphOptions, Naming, Reading
from cbctool.runtime.files import StrPath, check_output, write_bytes
from cbctool.views import explanation, pages, plots, style, tables
from cbctool.views.edges import kinships

MOST_PARTS = 100
PARTS_A_CLASS = 4
MOST_CONFUSED_PAIRS = 10
PHOTO_SIDE = 96


def _embedded(figure: Figure) -> str:
    return pages.data_uri(style.rendered(figure, "svg", 110), "image/svg+xml")


def _gallery_parts(reliance: np.ndarray) -> list[int]:
    """Each class's most relied-on parts, for an even sample of the classes if they are many."""
    each = int(np.clip(MOST_PARTS // len(reliance), 1, PARTS_A_CLASS))
    best = np.argsort(-reliance[spread(len(reliance), MOST_PARTS)], axis=1, kind="stable")[:, :each]
    return list(dict.fromkeys(best.ravel().tolist()))


def _users(reliance: np.ndarray, names: Sequence[str]) -> str:
    order = np.argsort(-reliance, kind="stable")[: max(1, (reliance > DEFAULT_THRESHOLD).sum())]
    return listing((f"{names[label]} ({reliance[label]:.2f})" for label in order), 4)


def _viewpoints(found: Survey, images: Images, names: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
    views: dict[str, list[dict[str, Any]]] = {}
    for (label, number), rows in sorted(found.viewpoints.items()):
        chosen = [images.picture(rows[i]).rgb for i in spread(len(rows), NEAREST)]
        photos = [photo.resize((PHOTO_SIDE, PHOTO_SIDE), Image.Resampling.BICUBIC) for photo in chosen]
        views.setdefault(names[label], []).append({"number": number, "images": len(rows), "photos": photos})
    return views


def _mistake(classifiers: Classifiers, stream: FeatureStream, one: Selection, probability: float) -> dict[str, Any]:
    """The predicted class beside the true one, drawn if the test data has pixels."""
    name, true = one.index.names[0], one.index.classes[one.index.labels[0]]
    caption = f"{name}: its class, {readable([true])[0]}, got {100 * probability:.2g} %"
    if not isinstance(one, Images):
        return {"caption": caption, "picture": None}
    _, features = next(each_image(stream, one))
    columns = []
    for head, member in members_of(classifiers).items():
        classes = member.model.classes
        found = cases(member, features, readable(classes), (class_numbers([true], classes)[0], "true class"))
        columns += [explanation.Column(head, case, {}) for case in found]
    picture = style.rendered(explanation.draw("", one.picture(0).rgb, columns), "jpeg", 140)
    return {"caption": caption, "picture": pages.data_uri(picture, "image/jpeg")}


def _results(classifiers: Classifiers, stream: FeatureStream, sets: Sequence[Selection]) -> dict[str, Any]:
    ((name, tally),) = tallies_of(classifiers, stream, sets).items()
    results = [{"model": name} | tally.summary()]
    return {
        "seen": tally.seen,
        "table": tables.occlusion_table(results),
        "confusion": tables.confusion_table(results, MOST_CONFUSED_PAIRS),
        "plot": _embedded(plots.evaluation(results)),
        "mistakes": [
            _mistake(classifiers, stream, sets[number].select(slice(at, at + 1)), probability)
            for probability, number, at in tally.mistakes
        ],
    }


def report(
    images: Paths,
    model: StrPath,
    output: StrPath,
    *,
    test: Paths | None = None,
    graph: GraphOptions = GraphOptions(),
    naming: Naming = Naming(),
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> None:
    """Write one HTML page about a model that was trained on `images`, with its results on `test` if that is given."""
    check_output(output, [*as_list(images), *as_list(test or []), model, naming.synsets, naming.hierarchy])
    training = open_images(images, reading, "report", FITTING)
    sets = open_each(test or [], replace(reading, split=None, masks=None), TESTING)
    check_output(output, (file for data in (training, *sets) for file in data.files()))
    ((name, stored),) = named_models(model).items()
    shared = build([stored], graph)
    if not shared.edges and graph == GraphOptions():  # an empty picture would say nothing
        shared = build([stored], graph := GraphOptions(top=len(stored.classes) // 2))
    wider = weaker([stored], graph, shared)
    known = kinships(wider, naming)
    classifiers, stream = ready({name: stored}, extraction, compute)
    member = classifiers[name].members[-1]
    require_shared_class(training, member)
    results = _results(classifiers, stream, sets) if sets else None

    names, reliance = readable(member.model.classes), member.model.reliance
    parts, edges = _gallery_parts(reliance), EdgeParts(strongest_first(wider)[: pages.MOST_ILLUSTRATED_EDGES], member)
    found = survey(member, training, stream, [(part, ANY_CLASS) for part in parts] + edges.wanted(), viewpoints=True)
    page = pages.render(
        "report.html",
        name=name,
        summary=tables.summary_table(describe_model(stored)),
        curves=_embedded(plots.training_curves(stored.history)) if len(stored.history) > 1 else None,
        test=results,
        gallery=[
            {"number": part, "patches": found.patches[part, ANY_CLASS], "users": _users(reliance[:, part], names)}
            for part in parts
        ],
        viewpoints=_viewpoints(found, training, names),
        statistics=tables.Table(["graph", ""], list(statistics(shared).items())),
        graph=pages.graph_data(shared, wider, known, edges.patches(found)),
    )
    write_bytes(output, page.encode())
