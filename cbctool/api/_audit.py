"""audit."""

from collections import Counter
from typing import Any

from cbctool.auditing.photos import audit_features
from cbctool.auditing.shortcuts import Subject, find_shortcuts
from cbctool.backbones.matching import require_whole
from cbctool.classifier import load_classifier
from cbctool.data.choosing import EVERYTHING
from cbctool.data.inputs import Paths, as_list
from cbctool.data.pairing import open_images_or_features
from cbctool.explain.edges import require_shared_class
from cbctool.model import read_models
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.files import StrPath, check_output, spare_artifact, write_bytes
from cbctool.runtime.progress import log
from cbctool.training.workspace import workspace


def audit(
    data: Paths,
    output: StrPath | None = None,
    *,
    model: StrPath | None = None,
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> list[dict[str, Any]]:
    """Return what is probably wrong with `data`, and show it in the page `output`.

    Shortcuts come first, and then the most suspect images. Photos and their stored features may be named together. A
    mark is given with the parts that lie on it: those of `model`, or else of the one that `train` makes by default.
    """
    opened = open_images_or_features(data, reading, EVERYTHING)
    if output is not None:
        check_output(output, [*as_list(data), model, extraction.weights, *opened.files()])
        spare_artifact(output)
    with workspace(extraction, reading, compute) as work:
        if model is None:
            member, prepared = None, work.prepare(opened, one_layer=True)
        else:
            (record,) = read_models([model]).values()
            member = load_classifier(record).members[-1].to(work.device)
            require_shared_class(opened, member)
            prepared = work.prepare_for(opened, require_whole(member.record.specs()[0], extraction))
        index = prepared.features.index = prepared.index.relabelled(prepared.index.present())
        features = work.dataset(prepared)
        index.announce_groups(opened.label)
        found = audit_features(features, index, compute.seed)
        subject = Subject.named(
            as_list(data), model, member, [*reading.arguments(), *extraction.arguments(), *compute.arguments("seed")]
        )
        shortcuts = find_shortcuts(features, prepared, subject, extraction, compute.seed)
    kinds = Counter(finding.kind for finding in found.findings)
    counts = f"{kinds['label']} doubtful labels, {kinds['duplicate']} copies, {kinds['unusual']} unusual"
    counts += f", {kinds['leak']} groups in two splits" * (kinds["leak"] > 0)
    log.info(f"of {len(index)} images: {counts}; shortcuts: {len(shortcuts.found)}")
    log.info(shortcuts.surroundings)
    if found.is_guessing:
        log.warning("the labels cannot be told from the photos better than by chance, so none is singled out")
    labels = index.label_names()
    if output is not None:
        from cbctool.views.audit_page import audit_page

        write_bytes(output, audit_page(opened.name, found, shortcuts, index, prepared.source).encode())
    of_shortcuts = [
        {
            "image": opened.path(index.names[shortcut.examples[0].row]),
            "kind": "shortcut",
            "label": shortcut.label,
            "score": shortcut.score,
            "suggested": None,
            "other": None,
            "reason": shortcut.reason,
            "parts": shortcut.parts,
            "command": shortcut.command,
        }
        for shortcut in shortcuts.found
    ]
    return of_shortcuts + [
        {
            "image": opened.path(index.names[finding.row]),
            "kind": finding.kind,
            "label": labels[finding.row],
            "score": finding.score,
            "suggested": finding.suggested,
            "other": None if finding.other is None else opened.path(index.names[finding.other]),
            "reason": finding.reason,
        }
        for finding in found.findings
    ]
