"""From a head's start to a calibrated model.

Each fold fits a whole head of its own, concepts and components included, without its held-out images. Their scores
choose the epoch and the temperature. The model itself is then fitted to all images, for that many epochs.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from cbctool.heads.base import FitContext, Head
from cbctool.heads.dataset import FeatureDataset
from cbctool.option_groups.common import LoopOptions
from cbctool.runtime import distributed
from cbctool.runtime.progress import log, muted, track
from cbctool.store.checkpoint import Checkpoint
from cbctool.training.loop import Trainer, images_a_step, usual_epochs
from cbctool.training.validation import Check, Pooled, adopt, check, pool


@dataclass(frozen=True)
class Outcome:
    """How fitting went. Epoch 0 is the start, which is kept if no epoch does better."""

    history: list[dict[str, Any]]
    best_epoch: int
    temperature: float


@torch.no_grad()
def _on_fold(head: Head, context: FitContext, held_out: np.ndarray, unseen: bool = False) -> tuple[Head, FitContext]:
    """A head that has not seen the fold's held-out images, and what it is fitted from."""
    context = replace(context, data=context.data.subset(~held_out), validation=context.data.subset(held_out))
    with muted():
        return copy.deepcopy(head) if unseen else head.refit(context).to(context.data.device), context


def _warn_of_chance(pooled: Pooled) -> None:
    if not pooled.beats_chance:
        log.warning(
            f"the model is no better than chance, as far as the held-out images tell ({100 * pooled.accuracy:.0f} % "
            "right); check the labels, or add images"
        )


def calibrate_start(head: Head, context: FitContext, folds: Sequence[np.ndarray]) -> float:
    """The temperature of a head that is not trained further. Without folds it is from the fitted images."""
    refitted = (_on_fold(head, context, fold) for fold in track(folds, "Folds", len(folds)))
    pooled = pool([check(own, fold.validation) for own, fold in refitted] or [check(head, context.validation)])
    adopt(head, pooled.measured)
    if folds:
        _warn_of_chance(pooled)
    return pooled.temperature


class Training:
    """The runs on the folds and the last one on all images, any of which may be resumed."""

    def __init__(
        self, context: FitContext, images: FeatureDataset, batch_size: int | None, checkpoint: Checkpoint | None
    ) -> None:
        """`images` are those of the context as training reads them, which may be through the backbone."""
        self.context, self.images, self.checkpoint = context, images, checkpoint
        self.options, self.batch_size = context.options(LoopOptions), batch_size or images_a_step(images)
        self.saved = distributed.broadcast(checkpoint and checkpoint.load())
        self.losses: list[list[float | None]] = self.saved["losses"] if self.saved else []  # by run, then epoch
        self.checks: list[list[Check]] = self.saved["checks"] if self.saved else []  # by fold, then epoch
        self.frozen = copy.deepcopy(images.backbone.state_dict()) if images.backbone else {}

    def _run(self, number: int, head: Head, context: FitContext, held_out: np.ndarray | None, last: int | None) -> None:
        """Train up to the epoch `last`, by default the schedule's, checking a fold after each."""
        if self.images.backbone:
            self.images.backbone.load_state_dict(self.frozen)
        data = self.images if held_out is None else self.images.subset(~held_out)
        objective, epochs = head.objective(context), self.options.epochs
        epochs = usual_epochs(objective.duration, self.images, self.batch_size) if epochs is None else epochs
        trainer = Trainer(objective, data, self.options, epochs, self.batch_size, context.seed)
        if number < len(self.losses):
            assert self.saved
            trainer.load_state_dict(self.saved["trainer"])
            run = "the final run" if held_out is None else f"fold {number + 1}"
            log.info(f"resuming after epoch {len(self.losses[number]) - 1} of {run}")
        else:
            self.losses.append([])
            self.checks.append([])
        todo = range(len(self.losses[number]), (epochs if last is None else last) + 1)
        for epoch in track(todo, "Training" if held_out is None else f"Fold {number + 1}", len(todo)):
            self.losses[number].append(trainer.epoch(epoch) if epoch else None)
            if held_out is not None:
                self.checks[number].append(check(head, self.images.subset(held_out), objective))
            if self.checkpoint:
                self.checkpoint.save({"losses": self.losses, "checks": self.checks, "trainer": trainer.state_dict()})
        if held_out is None:
            with torch.no_grad():
                objective.finish(data)

    def run(self, head: Head, folds: Sequence[np.ndarray], has_seen: Callable[[np.ndarray], bool]) -> Outcome:
        """Train `head` in place. `has_seen` says whether it was made from any of the images of a mask."""
        for number, fold in enumerate(folds):
            if number + 1 >= len(self.losses):  # otherwise it was finished before an interruption
                self._run(number, *_on_fold(head, self.context, fold, not has_seen(fold)), fold, None)
        if not folds:
            self._run(0, head, self.context, None, None)
            fitted = pool([check(head, self.images.subset(self.context.validation.rows))])
            adopt(head, fitted.measured)
            history = [_entry(epoch, [loss]) for epoch, loss in enumerate(self.losses[0])]
            return Outcome(history, len(history) - 1, fitted.temperature)
        epochs = [pool(checks) for checks in zip(*self.checks[: len(folds)])]
        best = int(np.argmin([epoch.loss for epoch in epochs]))
        adopt(head, epochs[0].measured)
        self._run(len(folds), head, self.context, None, best)
        adopt(head, epochs[best].measured)
        _warn_of_chance(epochs[best])
        history = [
            _entry(epoch, losses, pooled.loss, pooled.accuracy)
            for epoch, (pooled, losses) in enumerate(zip(epochs, zip(*self.losses[: len(folds)])))
        ]
        return Outcome(history, best, epochs[best].temperature)


def _entry(
    epoch: int, losses: Sequence[Any], loss: float | None = None, accuracy: float | None = None
) -> dict[str, Any]:
    training_loss = float(np.mean(losses)) if epoch else None
    return {"epoch": epoch, "training_loss": training_loss, "validation_loss": loss, "validation_accuracy": accuracy}
