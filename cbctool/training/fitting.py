"""From a head's start to a calibrated model.

Each fold fits a whole head of its own, concepts and components included, without its held-out images. Their scores
say when to stop, and choose the epoch and the temperature. The model itself is then fitted to all images, for that
many epochs.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from cbctool.heads.base import FitContext, Head
from cbctool.option_groups.common import LoopOptions
from cbctool.parts.dataset import FeatureDataset
from cbctool.parts.inheritance import Inheritance
from cbctool.runtime import distributed
from cbctool.runtime.progress import log, muted, track
from cbctool.store.checkpoint import Checkpoint
from cbctool.training.loop import Trainer, images_a_step, usual_epochs
from cbctool.training.validation import Pooled, check, measure, pool

MIN_GAIN = 0.01  # a share of the validation loss
PATIENCE = 4  # epochs
NEARLY_SOLVED = 0.1  # a validation loss


@dataclass(frozen=True)
class Outcome:
    """How fitting went. Epoch 0 is the start, which is kept if no epoch does better."""

    history: list[dict[str, Any]]
    best_epoch: int
    temperature: float
    held_out: Pooled | None = None
    """What the folds said in the best epoch."""


@torch.no_grad()
def _on_fold(head: Head, context: FitContext, held_out: np.ndarray, unseen: bool = False) -> tuple[Head, FitContext]:
    """A head that has not seen the fold's held-out images, and what it is fitted from."""
    fitted, tested = context.data.subset(~held_out), context.data.subset(held_out)
    context = replace(context, data=fitted, validation=tested)
    if head.objects:  # so that each of its parts stands for one of the head's
        inherited = Inheritance.of(head.objects)._replace(
            objects=context.inherited.objects if context.inherited else None
        )
        context = replace(context, look=head.objects.look, inherited=inherited)
    with muted():
        return copy.deepcopy(head) if unseen else head.refit(context).to(context.data.device), context


def _warn_of_chance(pooled: Pooled) -> None:
    if not pooled.beats_chance:
        log.warning(
            f"the model is no better than chance, as far as the held-out images tell ({100 * pooled.accuracy:.0f} % "
            "right); check the labels, or add images"
        )


def calibrate_start(head: Head, context: FitContext, folds: Sequence[np.ndarray]) -> Outcome:
    """For a head that is not trained further. Without folds, the temperature is from the fitted images."""
    refitted = (_on_fold(head, context, fold) for fold in track(folds, "Folds", len(folds)))
    tested = ((own, fold.validation) for own, fold in refitted) if folds else [(head, context.validation)]
    measured, checks = zip(*((measure(own, data), check(own, data)) for own, data in tested))
    pooled = pool(checks)
    head.adopt(measured)
    if not folds:
        return Outcome([_entry(0, [])], 0, pooled.temperature)
    _warn_of_chance(pooled)
    return Outcome([_entry(0, [], pooled.loss, pooled.accuracy)], 0, pooled.temperature, pooled)


def has_stalled(losses: Sequence[float], patience: int) -> bool:
    """Whether validation losses, from the start's on, have not fallen for PATIENCE epochs.

    The head's own `patience` holds once the loss is so low that little is left to gain.
    """
    improved = 0
    for epoch, loss in enumerate(losses):
        improved = epoch if loss < (1 - MIN_GAIN) * losses[improved] else improved
    return len(losses) - 1 - improved >= (patience if losses[improved] < NEARLY_SOLVED else PATIENCE)


@dataclass
class _Progress:
    """What has been done so far. Lists are by epoch, and then by fold."""

    losses: list[list[float]] = field(default_factory=list)
    validation: list[dict[str, Any]] = field(default_factory=list)
    measured: list[list[dict[str, float]]] = field(default_factory=list)
    is_validated: bool = False
    final_losses: list[float] = field(default_factory=list)

    def best(self) -> int:
        """The epoch with the lowest validation loss."""
        return int(np.argmin([epoch["loss"] for epoch in self.validation]))


class Training:
    """The runs on the folds, which go in step, and the last one on all images. Either may be resumed."""

    def __init__(
        self, context: FitContext, images: FeatureDataset, batch_size: int | None, checkpoint: Checkpoint | None
    ) -> None:
        """`images` are those of the context as training reads them, which may be through the backbone."""
        self.context, self.images, self.checkpoint = context, images, checkpoint
        self.options, self.batch_size = context.options(LoopOptions), batch_size or images_a_step(images)
        saved = distributed.broadcast(checkpoint and checkpoint.load())
        self.progress = _Progress(**saved["progress"]) if saved else _Progress()
        self.saved_trainers = saved["trainers"] if saved else []
        self.frozen = copy.deepcopy(images.backbone.state_dict()) if images.backbone else {}

    def _is_final(self, head: Head) -> bool:
        """Whether the start is a closed form that the user has not asked to train."""
        options = self.options
        is_asked = options.epochs or options.finetune or options.augment or options.learning_rate is not None
        return not is_asked and head.is_final(self.context)

    def _trainer(self, head: Head, context: FitContext, data: FeatureDataset) -> Trainer:
        objective, epochs = head.objective(context), self.options.epochs
        epochs = (
            usual_epochs(objective.duration, self.images.with_views(), self.batch_size) if epochs is None else epochs
        )
        return Trainer(objective, data.with_views(), self.options, epochs, self.batch_size, context.seed)

    def _resume(self, trainers: list[Trainer], epoch: int, run: str) -> None:
        if self.saved_trainers:
            log.info(f"resuming after epoch {epoch} of {run}")
        for trainer, state in zip(trainers, self.saved_trainers):
            trainer.load_state_dict(state)
        self.saved_trainers = []

    def _save(self, trainers: list[Trainer]) -> None:
        if self.checkpoint:
            self.checkpoint.save({"progress": vars(self.progress), "trainers": [one.state_dict() for one in trainers]})

    def _validate(self, trainers: list[Trainer], folds: Sequence[np.ndarray]) -> None:
        """Train the folds until their pooled loss stalls or, if the user named the epochs, for all of those."""
        progress, first = self.progress, trainers[0]
        tested = [(trainer.objective, self.images.subset(fold)) for trainer, fold in zip(trainers, folds)]
        patience = PATIENCE if self.images.backbone else first.objective.duration.patience
        self._resume(trainers, len(progress.losses) - 1, "the folds")
        todo = range(len(progress.losses), first.epochs + 1)
        for epoch in track(todo, "Folds", len(todo)):
            progress.losses.append([trainer.epoch(epoch) for trainer in trainers] if epoch else [])
            measured = [measure(one.head, data) for one, data in tested]
            progress.validation.append(pool([check(one.head, data, one) for one, data in tested])._asdict())
            progress.measured.append(measured)
            if self.options.epochs is None and has_stalled([one["loss"] for one in progress.validation], patience):
                break
            self._save(trainers)
        progress.is_validated = True

    def _finish(self, head: Head, last: int | None) -> None:
        """Train on all images up to the epoch `last`, by default the schedule's."""
        if self.images.backbone:
            self.images.backbone.load_state_dict(self.frozen)
        trainer, losses = self._trainer(head, self.context, self.images), self.progress.final_losses
        self._resume([trainer], len(losses), "the final run")
        self._save([trainer])
        todo = range(len(losses) + 1, (trainer.epochs if last is None else last) + 1)
        for epoch in track(todo, "Training", len(todo)):
            losses.append(trainer.epoch(epoch))
            self._save([trainer])
        with torch.no_grad():
            trainer.objective.finish(self.images)

    def _without_folds(self, head: Head) -> Outcome:
        self._finish(head, None)
        fitted = self.images.subset(self.context.validation.rows)
        measure(head, fitted)
        temperature = pool([check(head, fitted)]).temperature
        history = [_entry(0, []), *(_entry(i + 1, [loss]) for i, loss in enumerate(self.progress.final_losses))]
        return Outcome(history, len(history) - 1, temperature)

    def run(self, head: Head, folds: Sequence[np.ndarray], has_seen: Callable[[np.ndarray], bool]) -> Outcome:
        """Train `head` in place. `has_seen` says whether it was made from any of the images of a mask."""
        if self._is_final(head):
            return calibrate_start(head, self.context, folds)
        if not folds:
            return self._without_folds(head)
        progress = self.progress
        if not progress.is_validated:
            starts = (_on_fold(head, self.context, fold, not has_seen(fold)) for fold in folds)
            self._validate(
                [self._trainer(*start, self.images.subset(~fold)) for start, fold in zip(starts, folds)], folds
            )
        epochs, best = [Pooled(**epoch) for epoch in progress.validation], progress.best()
        head.adopt(progress.measured[0])
        self._finish(head, best)
        head.adopt(progress.measured[best])
        _warn_of_chance(epochs[best])
        history = [_entry(i, progress.losses[i], pooled.loss, pooled.accuracy) for i, pooled in enumerate(epochs)]
        return Outcome(history, best, epochs[best].temperature, epochs[best])


def _entry(
    epoch: int, losses: Sequence[Any], loss: float | None = None, accuracy: float | None = None
) -> dict[str, Any]:
    training_loss = float(np.mean(losses)) if epoch else None
    return {"epoch": epoch, "training_loss": training_loss, "validation_loss": loss, "validation_accuracy": accuracy}
