"""report."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cbctool.auditing.photos import audit_features
from cbctool.auditing.shortcuts import Subject, find_shortcuts
from cbctool.backbones.pipeline import FeatureExtractor
from cbctool.classifier import Classifier
from cbctool.data.choosing import TESTING
from cbctool.data.images import Selection
from cbctool.data.inputs import Paths, as_list, open_each
from cbctool.data.pairing import open_with_features, paired
from cbctool.data.several_labels import once_a_picture
from cbctool.errors import InputError
from cbctool.evaluation import tally_models
from cbctool.explain.between import Difference, tell_apart
from cbctool.explain.edges import EdgeParts, require_shared_class
from cbctool.explain.mistakes import ExplainedMistake, explain_mistake
from cbctool.explain.patches import find_top_patches, model_labels, searched_sample
from cbctool.graph.edges import edge_distances
from cbctool.graph.explorable import component_vectors, explorable
from cbctool.graph.names import readable
from cbctool.graph.scg import build, notes, strongest_first
from cbctool.metrics.tally import Mistake, Tally
from cbctool.model import Model, load_models
from cbctool.options import Compute, Extraction, GraphOptions, Naming, Reading
from cbctool.parts.dataset import FeatureDataset
from cbctool.runtime.files import StrPath, check_output, spare_artifact, write_bytes
from cbctool.store.index import find_classes
from cbctool.training.data import TrainingData
from cbctool.training.workspace import Workspace, workspace
from cbctool.views import graph_page
from cbctool.views.part_cards import pair_cards, side_by_side, without_repeats
from cbctool.views.report.confusion import most_confused
from cbctool.views.report.data import AuditedSample
from cbctool.views.report.gallery import Gallery
from cbctool.views.report.page import report_page

COMPARED_PAIRS, PARTS_A_PAIR = 3, 3


def _tested(model: Model, sets: Sequence[Selection]) -> Tally:
    (tally,) = tally_models([model], sets)
    if not tally.counts:
        raise InputError(f"no test image is of a class that {model.name} has; check --test")
    return tally


def _explained(model: Model, sets: Sequence[Selection], mistake: Mistake) -> ExplainedMistake:
    one = sets[mistake.set_number].select(slice(mistake.position, mistake.position + 1))
    ((_, view),) = model.views(one)
    return explain_mistake(model.classifier, one, view)


def _audited(
    work: Workspace, prepared: TrainingData, features: FeatureDataset, subject: Subject, of: int | None
) -> AuditedSample:
    """The audit of the sample that patches are searched in, drawn from so many images if those are more."""
    assert prepared.source is not None
    index, seed = replace(prepared.index, classes=readable(prepared.index.classes)), work.compute.seed
    shortcuts = find_shortcuts(features, prepared, subject, work.extraction, seed)
    return AuditedSample(prepared.source, index, audit_features(features, index, seed), shortcuts, of)


def _confusion(model: Model, member: Classifier, tally: Tally | None) -> np.ndarray:
    """Counts by true and predicted class of the member: in the test, or else among the images held out in training."""
    classes, folds = member.record.classes, member.record.folds
    if tally:
        order = find_classes(classes, model.classes)
        return tally.confusion[np.ix_(order, order)]
    counts = np.zeros((len(classes), len(classes)), np.int32)
    if folds:
        np.add.at(counts, (folds["labels"], folds["predicted"]), 1)
    return counts


def _differences(
    member: Classifier, prepared: TrainingData, features: FeatureDataset, counts: np.ndarray
) -> dict[tuple[int, int], list[Difference]]:
    """The most telling parts of the most confused pairs, of those whose photos can be held out."""
    labels, seen = model_labels(prepared.features, member.record.classes), member.record.made_from(prepared.index)
    photos = np.bincount(labels[features.one_a_group().rows] + 1, minlength=len(counts) + 1)[1:]
    pairs = [pair for pair in most_confused(counts) if member.objects and photos[list(pair)].min() > 1]
    return {
        pair: without_repeats(tell_apart(member, features, labels, seen, pair), pair)[:PARTS_A_PAIR]
        for pair in pairs[:COMPARED_PAIRS]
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
    """Write one HTML page about a model that was trained on `images`, with its results on `test` if that is given.

    Both may also name the stored features of their images, which are then not extracted again.
    """
    check_output(output, [*as_list(images), *as_list(test or []), model, naming.synsets, naming.hierarchy])
    spare_artifact(output)
    training = open_with_features(images, reading, "report")
    sets = paired(
        open_each(test or [], replace(reading, split=None, masks=None, per_class=None, typed=frozenset()), TESTING),
        reading,
    )
    sets = list(map(once_a_picture, sets))
    check_output(output, (file for data in (training, *sets) for file in data.files()))
    (loaded,) = load_models([model], extraction, compute)
    stored = loaded.record
    shared = build([stored], graph)
    shown = explorable([stored], graph, shared, notes([stored], graph, shared), component_vectors(stored))
    known = edge_distances(shown.wider, naming)
    member = loaded.classifier.members[-1]
    require_shared_class(training, member)
    tally = _tested(loaded, sets) if sets else None
    mistakes = [_explained(loaded, sets, mistake) for mistake in tally.mistakes] if tally else []

    gallery = Gallery(member.record)
    edges = EdgeParts(strongest_first(shown.wider)[: graph_page.MAX_ILLUSTRATED_EDGES], member)
    wanted = gallery.wanted() + edges.wanted() + [key for mistake in mistakes for key in mistake.wanted()]
    reader = FeatureExtractor(member.record.specs(), Extraction(), compute.batch_size).to(loaded.device)
    with workspace(extraction, reading, compute, loaded.device) as work:
        sample = searched_sample(training, member.record.classes)
        prepared = work.prepare_for(sample, member.record.specs()[0])
        prepared.features.index = prepared.index.relabelled(prepared.index.present())
        features, subject = work.dataset(prepared), Subject.named(as_list(images), model, member, reading.arguments())
        audited = _audited(work, prepared, features, subject, len(training) if len(sample) < len(training) else None)
        differences = _differences(member, prepared, features, _confusion(loaded, member, tally))
        wanted += [key for pair, ranked in differences.items() for one in ranked for key in side_by_side(one, pair)]
        found = find_top_patches(
            member, reader, audited.images, wanted, viewpoints=True, only_best=gallery.only_folded()
        )
    compared = [
        (gallery.names[pair[0]], gallery.names[pair[1]], pair_cards(member.record, ranked, pair, audited.images, found))
        for pair, ranked in differences.items()
    ]
    page = report_page(
        loaded.name,
        stored,
        tally=tally,
        mistakes=mistakes,
        compared=compared,
        audited=audited,
        gallery=gallery,
        found=found,
        graph=graph_page.graph_data(shown, known, edges.patches(found), naming),
    )
    write_bytes(output, page.encode())
