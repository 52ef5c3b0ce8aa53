"""report."""

from collections.abc import Sequence
from dataclasses import replace

from cbctool.auditing import audit_features
from cbctool.backbones.pipeline import FeatureExtractor
from cbctool.classifier import Classifier
from cbctool.data.images import Images, Selection
from cbctool.data.inputs import TESTING, Paths, as_list, open_each
from cbctool.data.pairing import open_with_features, paired
from cbctool.errors import InputError
from cbctool.evaluation import tally_models
from cbctool.explain.edges import EdgeParts, require_shared_class
from cbctool.explain.mistakes import ExplainedMistake, explain_mistake
from cbctool.explain.patches import find_top_patches, searched_sample
from cbctool.graph.edges import edge_distances
from cbctool.graph.explorable import component_vectors, explorable
from cbctool.graph.names import readable
from cbctool.graph.scg import build, notes, strongest_first
from cbctool.metrics.tally import Mistake, Tally
from cbctool.model import Model, load_models
from cbctool.options import Compute, Extraction, GraphOptions, Naming, Reading
from cbctool.runtime.files import StrPath, check_output, spare_artifact, write_bytes
from cbctool.training.workspace import Workspace, workspace
from cbctool.views import graph_page
from cbctool.views.report.data import AuditedSample
from cbctool.views.report.gallery import Gallery
from cbctool.views.report.page import report_page


def _tested(model: Model, sets: Sequence[Selection]) -> Tally:
    (tally,) = tally_models([model], sets)
    if not tally.counts:
        raise InputError(f"no test image is of a class that {model.name} has; check --test")
    return tally


def _explained(model: Model, sets: Sequence[Selection], mistake: Mistake) -> ExplainedMistake:
    one = sets[mistake.set_number].select(slice(mistake.position, mistake.position + 1))
    ((_, view),) = model.views(one)
    return explain_mistake(model.classifier, one, view)


def _audited(work: Workspace, member: Classifier, training: Images) -> AuditedSample:
    """The sample that patches are searched in. It keeps its features, so that the search extracts nothing."""
    sample = searched_sample(training, member.record.classes)
    prepared = work.prepare(sample, member.record.spec)
    assert prepared.source is not None
    prepared.source.features = prepared.features
    index = prepared.features.index = prepared.index.relabelled(prepared.index.present())
    index = replace(index, classes=readable(index.classes))
    audit = audit_features(work.dataset(prepared), index, work.compute.seed)
    return AuditedSample(prepared.source, index, audit, len(training) if len(sample) < len(training) else None)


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
    sets = paired(open_each(test or [], replace(reading, split=None, masks=None, per_class=None), TESTING), reading)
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
        audited = _audited(work, member, training)
        found = find_top_patches(
            member, reader, audited.images, wanted, viewpoints=True, only_best=gallery.only_folded()
        )
    page = report_page(
        loaded.name,
        stored,
        tally=tally,
        mistakes=mistakes,
        audited=audited,
        gallery=gallery,
        found=found,
        graph=graph_page.graph_data(shown, known, edges.patches(found), naming),
    )
    write_bytes(output, page.encode())
