"""train."""

from dataclasses import replace

import numpy as np
import torch

from cbctool.backbones.matching import require_whole
from cbctool.backbones.presets import PIXELS_BACKBONE
from cbctool.classifier import load_head
from cbctool.data.images import require_images
from cbctool.data.inputs import FITTING, Paths, as_list, open_data
from cbctool.errors import InputError, UsageError, listing
from cbctool.heads.registry import HEADS, check_keywords, options_for
from cbctool.option_groups.common import LoopOptions
from cbctool.options import Compute, Extraction, Looking, Options, Reading, TrainOptions, Validation
from cbctool.runtime import distributed
from cbctool.runtime.files import StrPath, check_output, resume_folder
from cbctool.runtime.progress import log
from cbctool.store.checkpoint import Checkpoint
from cbctool.store.index import digest_of
from cbctool.store.model import ModelRecord, read_model
from cbctool.store.provenance import step
from cbctool.training.datasets import BackboneFeatures
from cbctool.training.finishing import continued, finished
from cbctool.training.fitting import Outcome, Training
from cbctool.training.folds import held_out_folds, inherited
from cbctool.training.workspace import workspace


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


def _summary(outcome: Outcome) -> str:
    best = outcome.history[outcome.best_epoch]
    epochs = len(outcome.history) - 1
    kept = f"kept epoch {outcome.best_epoch} of {epochs}" if epochs else "took no gradient steps"
    if best["validation_loss"] is None:
        return f"{kept}; nothing was held out"
    loss, accuracy = best["validation_loss"], best["validation_accuracy"]
    return f"{kept}: validation loss {loss:.3f}, accuracy {100 * accuracy:.1f} %"


def train(
    data: Paths,
    output: StrPath,
    *,
    model: StrPath | None = None,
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
    or, with `options.fresh`, one that is first made as those two say.
    """
    check_keywords(head_options)
    earlier = _model_to_continue(model, options)
    if earlier:
        looking.refuse(needs="to a new model; this one keeps looking where it did")
    validation = inherited(validation, earlier)
    loop, kind = options.part(LoopOptions), HEADS[options.head].load()
    groups = [loop, *options_for(options.head, [options, *head_options.values()], anew=earlier is None)]
    check_output(output, [*as_list(data), model, extraction.weights, *(path for g in groups for path in g.paths())])
    opened = open_data(data, reading, FITTING)
    check_output(output, opened.files())
    opened.index.require_labels(opened.label)
    if needs_images := options.finetune or options.augment is not None:
        require_images(opened, "--finetune" if options.finetune else "--augment")
    needed = require_whole(earlier.specs()[0], extraction) if earlier else None

    with workspace(extraction, reading, replace(compute, batch_size=None)) as work:  # --batch-size is the step's
        one_layer, token = not kind.takes_several_layers, kind.takes_class_token
        prepared = work.prepare(opened, needed, one_layer=one_layer, class_token=token, keep_images=needs_images)
        if options.finetune and prepared.spec.backbone == PIXELS_BACKBONE:
            raise UsageError("--backbone pixels has no weights to fine-tune; leave out --finetune")
        prepared.label(earlier.classes if earlier else None)
        made = step("train", *groups, looking, validation, reading, seed=compute.seed, batch_size=compute.batch_size)
        record = prepared.record(options.head, made, earlier)
        context = work.context(prepared, kind, groups, looking.look, record)
        with torch.no_grad():
            head = (load_head(earlier) if earlier else kind.initialise(context)).to(work.device)

        images = context.data
        if prepared.images and prepared.runner:
            images = BackboneFeatures(
                prepared.images, prepared.runner, options.finetune, options.augment, compute.seed, prepared.spec
            )
        folds = held_out_folds(context.data, validation, compute.seed)[: 1 if options.finetune else None]

        has_all_classes = len(prepared.index.present()) == len(prepared.index.classes)

        def has_seen(fold: np.ndarray) -> bool:
            """A fold that lacks a class cannot be fitted anew, so it too starts from the earlier model."""
            return earlier is None or (has_all_classes and bool(earlier.made_from(prepared.index[fold]).any()))

        start = earlier and [earlier.settings, earlier.temperature, earlier.digests.tolist()]
        key = digest_of([opened.identity(), prepared.spec.describe(), record.made_by, start])
        with resume_folder(output if distributed.rank() == 0 else None, key) as folder:
            training = Training(context, images, compute.batch_size, Checkpoint(folder) if folder else None)
            outcome = training.run(head, folds, has_seen)
            log.info(_summary(outcome))
            record.made_by[-1]["best_epoch"] = outcome.best_epoch
            record.history, record.temperature = outcome.history, outcome.temperature
            if options.finetune and prepared.runner:
                tuned = prepared.runner.backbone().trained_spec()
                record.spec = replace(tuned, class_token=prepared.spec.class_token)
                context = replace(context, data=images)
            if earlier and not has_all_classes:
                work.write(output, continued(record, head, earlier))
            else:
                work.write(output, finished(record, head, context))
