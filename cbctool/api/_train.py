"""train."""

from pathlib import Path

import numpy as np

from cbctool.data.choosing import FITTING
from cbctool.data.inputs import Paths, as_list
from cbctool.data.pairing import open_images_or_features
from cbctool.errors import InputError, UsageError, listing
from cbctool.heads.registry import HEADS, check_keywords, options_for
from cbctool.option_groups.common import LoopOptions
from cbctool.options import Compute, Extraction, Looking, Options, Reading, TrainOptions, Validation
from cbctool.runtime.files import StrPath, check_output
from cbctool.store.container import is_hdf5
from cbctool.store.model import ModelRecord, read_model
from cbctool.training.folds import inherited
from cbctool.training.following import Followed
from cbctool.training.plan import Plan


def _model_to_continue(path: StrPath | None, options: TrainOptions) -> ModelRecord | None:
    head, command = options.head, HEADS[options.head].continues
    if command is None:
        continued = listing(name for name, entry in HEADS.items() if entry.continues)
        options.refuse("fresh", needs=f"with --head {continued}; a {head} head always starts anew")
        if path:
            raise UsageError(f"--model only applies with --head {continued}; a {head} head always starts anew")
    elif bool(path) == options.fresh:
        raise UsageError(f"--head {head} needs either a model from {command} to continue, or --fresh to make one first")
    if path is None:
        return None
    record = read_model(path)
    if record.head != head:
        raise InputError(f"{path} has a {record.head} head; --head {head} continues a model from {command}")
    if np.any(record.finder.get("self_cropped", False)):
        raise InputError(f"{path} was fitted to crops that cbctool no longer makes; make it again with {command}")
    return record


def train(
    data: Paths,
    output: StrPath,
    *,
    model: StrPath | None = None,
    like: StrPath | None = None,
    options: TrainOptions = TrainOptions(),
    looking: Looking = Looking(),
    validation: Validation = Validation(),
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
    **head_options: Options,
) -> None:
    """Write a model trained on `data`. An interrupted run continues from its last epoch when it is called again.

    Each head's own options come by keyword: `cbc`, and for a CompNet `concepts` and `em`. A CompNet continues `model`
    or, with `options.fresh`, one that is first made as those two say. `options.occluders` needs `data` to be
    images, with or without their features.

    `like` is a model to follow. The new one gets its backbone, every option that is left at its default here, and its
    parts with their numbers, names and removals.
    """
    check_keywords(head_options)
    groups, earlier, followed = [options, *head_options.values()], None, None
    if like is not None:
        if model is not None:
            raise UsageError("--model continues a model and --like trains a new one; name only one of them")
        followed = Followed(like, read_model(like))
        if not any(map(is_hdf5, as_list(data))):
            reading = reading.over({"crop": followed.reading().get("crop", True)})
        plan = followed.plan(groups, looking, validation, extraction, reading, compute)
    else:
        if earlier := _model_to_continue(model, options):
            looking.refuse(needs="to a new model; this one keeps looking where it did")
        own = options_for(options.head, groups, anew=earlier is None)
        loop = options.part(LoopOptions)
        plan = Plan(loop, own, looking, inherited(validation, earlier), extraction, reading, compute)
    check_output(output, [*as_list(data), model, like, *plan.paths()])
    opened = open_images_or_features(data, reading, FITTING)
    check_output(output, opened.files())
    opened.index.require_labels(opened.label)
    if earlier is None:
        opened.index.require_two_classes(opened.label)

    with plan.opened(opened, followed.record if followed else earlier) as run:
        run.prepared.label(earlier.classes if earlier else None)
        made = plan.step(**({} if like is None else {"like": Path(str(like)).name}))
        record = run.prepared.record(plan.loop.head, made, earlier)
        context = run.context(record)
        run.trained(record, followed.inherit(record, context) if followed else context, output, earlier)
