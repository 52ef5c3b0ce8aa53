"""How a model is to be trained, and carrying that out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cbctool.backbones.matching import require_whole
from cbctool.backbones.presets import PIXELS_BACKBONE
from cbctool.classifier import load_head
from cbctool.data.images import Images, Selection, require_images
from cbctool.data.inputs import open_each
from cbctool.errors import InputError, UsageError, listing
from cbctool.heads.base import FitContext, Head
from cbctool.heads.registry import HEADS
from cbctool.option_groups.base import Options
from cbctool.option_groups.common import Compute, Extraction, Looking, LoopOptions, Reading, Validation
from cbctool.runtime import distributed
from cbctool.runtime.files import StrPath, resume_folder
from cbctool.runtime.progress import log
from cbctool.store.checkpoint import Checkpoint
from cbctool.store.index import digest_of
from cbctool.store.model import ModelRecord
from cbctool.store.provenance import step
from cbctool.training.boxes import calibrated_on_boxes
from cbctool.training.data import TrainingData
from cbctool.training.datasets import BackboneFeatures
from cbctool.training.finishing import continued, finished, with_outcome
from cbctool.training.fitting import Outcome, Training
from cbctool.training.folds import held_out_folds
from cbctool.training.occluded import with_views
from cbctool.training.workspace import Workspace, workspace


def _summary(outcome: Outcome) -> str:
    best = outcome.history[outcome.best_epoch]
    epochs = len(outcome.history) - 1
    kept = f"kept epoch {outcome.best_epoch} of {epochs}" if epochs else "needed no epochs"
    if best["validation_loss"] is None:
        return f"{kept}; nothing was held out"
    loss, accuracy = best["validation_loss"], best["validation_accuracy"]
    return f"{kept}: validation loss {loss:.3f}, accuracy {100 * accuracy:.1f} %"


@dataclass(frozen=True)
class Plan:
    """All options of a training run."""

    loop: LoopOptions
    head_options: Sequence[Options]
    looking: Looking
    validation: Validation
    extraction: Extraction
    reading: Reading
    compute: Compute

    @property
    def kind(self) -> type[Head]:
        """The head's class."""
        return HEADS[self.loop.head].load()

    def paths(self) -> list[Path]:
        """The files and folders that its options name."""
        return [path for group in (self.loop, *self.head_options, self.extraction) for path in group.paths()]

    def step(self, **more: Any) -> dict[str, Any]:
        """Its entry in a model's `made_by`."""
        groups = self.loop, *self.head_options, self.looking, self.validation, self.reading
        return step("train", *groups, seed=self.compute.seed, batch_size=self.compute.batch_size, **more)

    @contextmanager
    def opened(self, data: Selection, same_space_as: ModelRecord | None) -> Iterator["Run"]:
        """A run on the features of `data`, which are extracted first if need be."""
        loop, kind = self.loop, self.kind
        data.index.require_labels(data.label)
        if needs_images := loop.finetune or loop.augment is not None:
            require_images(data, "--finetune" if loop.finetune else "--augment")
        occluders = None
        if loop.occluders:
            require_images(data, "--occluders")
            (named,) = open_each(loop.occluders, Reading(skip_bad=self.reading.skip_bad), labels=False)
            occluders = require_images(named, "--occluders")
            occluders.inspect()
        needed = require_whole(same_space_as.specs()[0], self.extraction) if same_space_as else None
        compute = replace(self.compute, batch_size=None)  # --batch-size is the step's
        with workspace(self.extraction, self.reading, compute) as work:
            one_layer, token = not kind.takes_several_layers, kind.takes_class_token
            prepared = work.prepare(data, needed, one_layer=one_layer, class_token=token, keep_images=needs_images)
            if loop.finetune and prepared.spec.backbone == PIXELS_BACKBONE:
                raise UsageError("--backbone pixels has no weights to fine-tune; leave out --finetune")
            yield Run(self, data, work, prepared, occluders)


@dataclass(frozen=True)
class Run:
    """A plan with its data at hand."""

    plan: Plan
    source: Selection
    work: Workspace
    prepared: TrainingData
    occluders: Images | None

    def context(self, record: ModelRecord) -> FitContext:
        """What the head of `record` is fitted from."""
        plan, prepared = self.plan, self.prepared
        context = self.work.context(prepared, plan.kind, [plan.loop, *plan.head_options], plan.looking.look, record)
        if self.occluders is None:
            return context
        if lacking := [name for name in record.classes if name not in prepared.index.present()]:
            raise InputError(f"--occluders needs images of all of the model's classes; add some of {listing(lacking)}")
        record.made_by[-1]["occluded_by"] = [self.occluders.portable_identity()]
        return replace(context, data=with_views(context.data, prepared, self.occluders, self.work))

    @torch.no_grad()
    def new_head(self, context: FitContext) -> Head:
        """The head that training starts from."""
        head = self.plan.kind.initialise(context).to(self.work.device)
        if context.inherited is None:
            return head
        if head.objects and head.has_own_parts:
            raise UsageError("with these options the model would have other parts; leave them out, or leave out --like")
        if len(context.inherited.removed) and not head.reads_object_alone:
            raise UsageError(
                "with these options the model would read what was removed too; leave them out, or leave out --like"
            )
        return head

    def trained(
        self, record: ModelRecord, context: FitContext, output: StrPath, earlier: ModelRecord | None = None
    ) -> ModelRecord:
        """`record` with a new head, or that of an `earlier` model, trained and written to `output`."""
        prepared, loop, compute = self.prepared, self.plan.loop, self.plan.compute
        head = load_head(earlier).to(self.work.device) if earlier else self.new_head(context)
        images = context.data
        if prepared.images and prepared.runner:
            images = BackboneFeatures(
                prepared.images, prepared.runner, loop.finetune, loop.augment, compute.seed, prepared.spec
            )
        folds = held_out_folds(context.data, self.plan.validation, compute.seed)[: 1 if loop.finetune else None]
        has_all_classes = len(prepared.index.present()) == len(prepared.index.classes)

        def has_seen(fold: np.ndarray) -> bool:
            """A fold that lacks a class cannot be fitted anew, so it too starts from the earlier model."""
            return earlier is None or (has_all_classes and bool(earlier.made_from(prepared.index[fold]).any()))

        start = earlier and [earlier.settings, earlier.temperature, earlier.digests.tolist()]
        inherited = [float(tensor.sum()) for tensor in context.inherited or () if isinstance(tensor, torch.Tensor)]
        key = digest_of([self.source.identity(), prepared.spec.describe(), record.made_by, start, inherited])
        with resume_folder(output if distributed.rank() == 0 else None, key) as folder:
            training = Training(context, images, compute.batch_size, Checkpoint(folder) if folder else None)
            outcome = training.run(head, folds, has_seen)
            log.info(_summary(outcome))
            record.made_by[-1]["best_epoch"] = outcome.best_epoch
            record = replace(with_outcome(record, outcome, prepared.index), history=outcome.history)
            if loop.finetune and prepared.runner:
                record.spec = replace(prepared.runner.backbone().trained_spec(), class_token=prepared.spec.class_token)
                context = replace(context, data=images)
            if earlier and not has_all_classes:
                record = continued(record, head, earlier)
            else:
                record = calibrated_on_boxes(finished(record, head, context), prepared, context.data, self.work)
            self.work.write(output, record)
        return record
