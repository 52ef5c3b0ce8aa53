"""edit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cbctool.data.choosing import FITTING
from cbctool.data.inputs import Paths, as_list
from cbctool.data.pairing import open_images_or_features
from cbctool.errors import InputError, UsageError, listing
from cbctool.option_groups.base import checked
from cbctool.options import Compute, Extraction, Looking, Reading, TrainOptions, Validation
from cbctool.runtime.files import StrPath, check_output, replacing
from cbctool.runtime.progress import log
from cbctool.store.container import is_hdf5
from cbctool.store.index import Index
from cbctool.store.model import ModelRecord, read_model, write_model
from cbctool.store.provenance import step


def _named(model: ModelRecord, names: Mapping[int, str]) -> ModelRecord:
    """The parts of a gate are those of its CompNet."""
    members = [*model.members[:-1], *(_named(member, names) for member in model.members[-1:])]
    return replace(model, catalogue=model.catalogue.named(names), members=members)


def _require_its_images(model: ModelRecord, index: Index, label: str) -> None:
    """Other images would change the model in more than its parts, and test images would leak into it."""
    strangers = int((~model.made_from(index, only_copies=True)).sum())
    if strangers or len(index) != model.images or set(index.present()) != set(model.classes):
        raise InputError(
            f"the model was trained on {model.images} images of {len(model.classes)} classes, but {label} has "
            f"{len(index)} of {len(index.present())}, of which {strangers} are new to it; name its training data, with "
            "any --classes or --per-class that chose them, or first run `train --like` on these"
        )


def _without_parts(
    data: Paths,
    path: StrPath,
    model: ModelRecord,
    remove: list[int],
    output: StrPath,
    options: TrainOptions,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
) -> list[dict[str, Any]]:
    from cbctool.runtime import distributed
    from cbctool.training.changes import changes
    from cbctool.training.following import Followed

    followed = Followed(path, model)
    if followed.objects is None or not followed.head.reads_object_alone:
        raise InputError(
            f"{path} does not decide by the parts of the object, so none can be removed; train a CBC or a CompNet "
            "with today's defaults"
        )
    if (folder := model.made_by[-1]["options"].get("occluders")) and not options.occluders:
        raise UsageError(f"{path} was trained behind {folder}; pass that folder as --occluders, and name the images")
    recorded = followed.reading()
    reading = reading.over(recorded | ({"crop": True} if all(map(is_hdf5, as_list(data))) else {}))
    plan = followed.plan([options], Looking(), Validation(), extraction, reading, compute)
    behind = {"occluders": options.record()["occluders"]} if options.occluders else {}
    made = step("edit", remove=remove, seed=plan.compute.seed, **behind)
    opened = open_images_or_features(data, reading, FITTING)
    check_output(output, opened.files())
    with plan.opened(opened, model) as run:
        _require_its_images(model, run.prepared.index, opened.label)
        run.prepared.label(model.classes)
        record = run.prepared.record(model.head, made, model)
        record.made_by = [*model.made_by, record.made_by[-1]]  # the features are those that it had
        context = followed.inherit(record, run.context(record), remove)
        record = run.trained(record, context, output)
        new = listing(range(model.catalogue.issued, record.catalogue.issued))
        log.info(f"part {new} took the place of {listing(map(model.catalogue.title, remove))}; `parts -o` shows it")
        if not (model.folds and record.folds) or distributed.rank() > 0:
            return []
        return changes(model, record, followed.objects, context.data, run.prepared.index.digests)


def edit(
    data: Paths | None,
    model: StrPath,
    output: StrPath,
    *,
    remove: Sequence[int] = (),
    names: Mapping[int, str] | None = None,
    occluders: StrPath | None = None,
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> list[dict[str, Any]]:
    """Write `model` with `names` for some of its parts, and fitted again without what the parts in `remove` show.

    Removing needs `data`, the model's training images or their features, and returns what it changed on held-out
    images. Parts are given by their numbers, and an empty name takes one away. A model that was trained behind
    `occluders` needs them again, and the images themselves.
    """
    remove = list(dict.fromkeys(checked("remove", remove, list[int], low=0)))
    names = {checked("name", number, int, low=0): checked("name", name, str) for number, name in (names or {}).items()}
    if not (remove or names):
        raise UsageError("there is nothing to change; pass --remove N or --name N=TEXT")
    check_output(output, [*as_list(data or []), model, extraction.weights, occluders])
    record = _named(read_model(model), names)
    record.catalogue.columns(remove)
    if remove and not data:
        raise UsageError("--remove fits the model again, so name its training images or their features")
    if occluders and not remove:
        raise UsageError("--occluders only applies with --remove")
    if remove and data:
        options = TrainOptions(occluders=Path(occluders) if occluders else None)
        return _without_parts(data, model, record, remove, output, options, extraction, reading, compute)
    with replacing(output) as path:
        write_model(path, record)
    return []
