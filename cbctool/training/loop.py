"""One training loop for every head, with or without its backbone, on one process or many."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR

from cbctool.errors import InputError
from cbctool.heads.dataset import FeatureDataset
from cbctool.heads.objective import Objective, Randoms
from cbctool.option_groups.common import Compute, LoopOptions
from cbctool.runtime import distributed
from cbctool.runtime.progress import log, track
from cbctool.training.calibration import calibrate, scores_of

FINETUNE_EPOCHS = 10
OCCLUDED_IMAGES = 180  # to validate on; few held-out images get several views each
MAX_VIEWS = 4
MAX_CALIBRATED = 2000


@dataclass
class Outcome:
    """How training went. Epoch 0 is the start, which is kept if no epoch does better."""

    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    temperature: float = 1.0


def images_a_step(data: FeatureDataset) -> int:
    """It depends on the task alone, so that every device trains the same model."""
    return 32 if data.backbone or data.classes <= 16 else int(np.clip(data.classes // 2, 64, 512))


def _backbone_group(backbone: nn.Module, options: LoopOptions) -> dict[str, Any]:
    is_transformer = any(isinstance(module, nn.LayerNorm) for module in backbone.modules())
    usual = 1e-5 if is_transformer else 1e-4
    rate = usual if options.backbone_rate is None else options.backbone_rate
    return {"params": list(backbone.parameters()), "lr": rate, "weight_decay": options.weight_decay}


class Trainer:
    """Adam with a cosine decay, keeping the epoch with the least loss on the held-out images."""

    def __init__(
        self,
        objective: Objective,
        data: FeatureDataset,
        held_out: FeatureDataset,
        options: LoopOptions,
        compute: Compute,
    ) -> None:
        self.objective, self.data, self.held_out, self.seed = objective, data, held_out, compute.seed
        self.steps = math.ceil(len(data) / (compute.batch_size or images_a_step(data)))
        self.epochs = self._usual_epochs() if options.epochs is None else options.epochs
        groups = objective.parameter_groups()
        if options.learning_rate is not None:
            groups = [group | {"lr": options.learning_rate} for group in groups]
        modules = nn.ModuleDict({"objective": objective})
        if data.backbone:
            modules["backbone"] = data.backbone.requires_grad_(True)
            groups.append(_backbone_group(data.backbone, options))
        self.weights = {name: weight for name, weight in modules.named_parameters() if weight.requires_grad}
        self.optimiser = torch.optim.Adam(groups, fused=data.device.type in ("cpu", "cuda"))
        self.scheduler = CosineAnnealingLR(self.optimiser, max(1, self.epochs * self.steps))
        self.best: dict[str, Tensor] = {}
        self.outcome = Outcome()

    def _usual_epochs(self) -> int:
        if self.data.backbone:
            return FINETUNE_EPOCHS
        duration = self.objective.duration
        return int(np.clip(math.ceil(duration.steps / self.steps), duration.min_epochs, duration.max_epochs))

    def run(self, after_epoch: Callable[[], None] = lambda: None) -> Outcome:
        """Train from the start, or from a state that was loaded."""
        if self.outcome.history:
            log.info(f"resuming after epoch {len(self.outcome.history) - 1} of {self.epochs}")
        else:
            self._validate(0, None)
        todo = range(len(self.outcome.history), self.epochs + 1)
        for epoch in track(todo, "Training", len(todo)):
            self._validate(epoch, self._epoch(epoch))
            after_epoch()
        with torch.no_grad():
            self._set_weights(self.best)
            self.objective.finish()
        return self.outcome

    def _randoms(self, epoch: int, rows: np.ndarray) -> Randoms:
        return [np.random.default_rng([self.seed, epoch, row, 2]) for row in rows]

    def _epoch(self, epoch: int) -> float:
        data, rank, processes = self.data, distributed.rank(), distributed.world_size()
        batches = np.array_split(np.random.default_rng([self.seed, epoch]).permutation(len(data)), self.steps)
        maps = data.read([batch[rank::processes] for batch in batches if len(batch) > rank], epoch)
        total = torch.zeros((), device=data.device)
        for batch in track(batches, f"Epoch {epoch}", self.steps):
            loss = self.objective.penalty() / processes
            if len(mine := batch[rank::processes]):
                losses = self.objective(next(maps), data.labels_of(mine), self._randoms(epoch, data.rows[mine]))
                loss = loss + losses.sum() / len(batch)
            self.step(loss)
            total += loss.detach()
        distributed.all_reduce(total)
        return float(total) / self.steps

    def step(self, loss: Tensor) -> None:
        """One update from this process's share of the loss."""
        self.optimiser.zero_grad()
        loss.backward()
        if distributed.world_size() > 1:
            distributed.all_reduce_gradients(list(self.weights.values()))
        self.optimiser.step()
        self.scheduler.step()
        with torch.no_grad():
            self.objective.constrain()

    @torch.no_grad()
    def _occluded_loss(self) -> float | None:
        """The calibrated loss on occluded views of the held-out images, which are the same in every epoch."""
        data, scores, labels = self.held_out, [], []
        views = int(np.clip(OCCLUDED_IMAGES // len(data), 1, MAX_VIEWS))
        for batch, (maps, _) in zip(data.batches(), data):
            randoms = self._randoms(0, data.rows[batch])
            for _ in range(views):
                if (occluded := self.objective.occluded_views(maps, randoms)) is None:
                    return None
                scores.append(self.objective.head(occluded).scores.cpu())
                labels.append(data.labels[batch])
        return calibrate(torch.cat(scores), np.concatenate(labels))[1]

    def _validate(self, epoch: int, training_loss: float | None) -> None:
        """Without held-out images the last epoch is kept, and calibrated on training images."""
        data = self.held_out or self.data.thinned(MAX_CALIBRATED)
        scores = scores_of(self.objective.head, data)
        if not (scores.isfinite().all() and math.isfinite(training_loss or 0)):
            raise InputError(f"training diverged in epoch {epoch}; lower --learning-rate or --backbone-rate")
        temperature, loss = calibrate(scores, data.labels)
        entry = {"epoch": epoch, "training_loss": training_loss, "validation_loss": None, "validation_accuracy": None}
        if self.held_out:
            if (occluded_loss := self._occluded_loss()) is not None:
                loss = (loss + occluded_loss) / 2
            accuracy = float((scores.argmax(1).numpy() == data.labels).mean())
            entry |= {"validation_loss": loss, "validation_accuracy": accuracy}
        history = self.outcome.history
        history.append(entry)
        if not self.held_out or loss <= history[self.outcome.best_epoch]["validation_loss"]:
            self.outcome.best_epoch, self.outcome.temperature = epoch, temperature
            self.best = {name: weight.detach().clone() for name, weight in self.weights.items()}

    @torch.no_grad()
    def _set_weights(self, values: dict[str, Tensor]) -> None:
        for name, weight in self.weights.items():
            weight.copy_(values[name])

    def state_dict(self) -> dict[str, Any]:
        """All that resuming needs. No random state is among it: each epoch seeds its own."""
        return {
            "weights": {name: weight.detach() for name, weight in self.weights.items()},
            "best": self.best,
            "optimiser": self.optimiser.state_dict(),
            "scheduler": self.scheduler.state_dict(),
            "outcome": vars(self.outcome),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from where `state_dict` was taken."""
        self._set_weights(state["weights"])
        self.best = state["best"]
        self.optimiser.load_state_dict(state["optimiser"])
        self.scheduler.load_state_dict(state["scheduler"])
        self.outcome = Outcome(**state["outcome"])
