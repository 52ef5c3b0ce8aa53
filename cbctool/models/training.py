"""One training loop for every head, with or without its backbone, on one process or many."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cbctool.errors import InputError
from cbctool.models.calibration import calibrate, scores_of, validation_rows
from cbctool.models.examples import Examples, Maps
from cbctool.models.head import Head
from cbctool.options import Compute, TrainOptions
from cbctool.runtime import ranks
from cbctool.runtime.device import upload
from cbctool.runtime.progress import log, track

FINETUNE_EPOCHS = 10
HINDERED_IMAGES = 180
Saved = tuple[dict[str, np.ndarray], dict[str, Any]]


@dataclass
class Outcome:
    """How training went. Epoch 0 is the start, which is kept if no epoch does better."""

    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    temperature: float = 1.0


def step_size(examples: Examples) -> int:
    """Images a step. It depends on the task alone, so that every device trains the same model."""
    return 32 if examples.backbone or examples.classes <= 16 else int(np.clip(examples.classes // 2, 64, 512))


class Trainer:
    """Adam with a cosine decay, keeping the epoch with the least validation loss."""

    def __init__(
        self, head: Head, examples: Examples, rows: np.ndarray, held_out: np.ndarray, options: TrainOptions,
        compute: Compute,
    ) -> None:  # fmt: skip
        self.head, self.examples, self.rows, self.held_out, self.options = head, examples, rows, held_out, options
        self.seed, self.batch_size = compute.seed, compute.batch_size or step_size(examples)
        self.steps = math.ceil(len(rows) / self.batch_size)
        fewest, most, steps = head.epochs
        usual = FINETUNE_EPOCHS if examples.backbone else int(np.clip(math.ceil(steps / self.steps), fewest, most))
        self.epochs = usual if options.epochs is None else options.epochs
        rate = options.learning_rate
        groups = [
            {"params": [tensor], "lr": own if rate is None else rate} for tensor, own in head.begin(examples, self.seed)
        ]
        self.modules = nn.ModuleDict({"head": head})
        if backbone := examples.backbone:
            self.modules["backbone"] = backbone.requires_grad_(True)
            transformer = any(isinstance(module, nn.LayerNorm) for module in backbone.modules())
            rate = options.backbone_rate if options.backbone_rate is not None else 1e-5 if transformer else 1e-4
            groups.append({"params": list(backbone.parameters()), "lr": rate, "weight_decay": options.weight_decay})
        self.optimiser = torch.optim.Adam(groups, fused=examples.device.type != "mps")
        self.rates = [group["lr"] for group in self.optimiser.param_groups]
        self.trained = {name: tensor for name, tensor in self.modules.named_parameters() if tensor.requires_grad}
        self.best: dict[str, Tensor] = {}
        self.outcome = Outcome()

    def run(self, saved: Saved | None, save: Callable[[Callable[[], Saved]], None]) -> Outcome:
        """Train from a saved state or from the start. `save` is offered the state after each epoch."""
        if saved:
            self._restore(*saved)
            log.info(f"resuming after epoch {len(self.outcome.history) - 1} of {self.epochs}")
        else:
            self._validate(0, None)
        todo = range(len(self.outcome.history), self.epochs + 1)
        for epoch in track(todo, "Training", len(todo)):
            self._validate(epoch, self._epoch(epoch))
            save(self._state)
        with torch.no_grad():
            for name, tensor in self.trained.items():
                tensor.copy_(self.best[name])
            self.head.finish(self.examples, validation_rows(self.rows, self.held_out))
        return self.outcome

    def _epoch(self, epoch: int) -> float:
        examples, random = self.examples, np.random.default_rng([self.seed, epoch])
        batches = np.array_split(random.permutation(self.rows), self.steps)
        mine = slice(ranks.rank(), None, ranks.count())
        maps = examples.read([batch[mine] for batch in batches if len(batch[mine])], epoch)
        total = torch.zeros((), device=examples.device)
        for step, batch in enumerate(track(batches, f"Epoch {epoch}", self.steps), (epoch - 1) * self.steps):
            noise = random.random((len(batch), *examples.shapes[0][:2]), np.float32)[mine]
            loss = self.head.penalty(self.options) / ranks.count()
            if len(noise):
                labels = examples.labels_of(batch[mine])
                losses = self.head.loss(next(maps), labels, self.options, upload(noise, examples.device))
                loss = loss + losses.sum() / len(batch)
            self.step(loss, (1 + math.cos(math.pi * step / (self.epochs * self.steps))) / 2)
            total += loss.detach()
        ranks.add_up(total)
        return float(total) / self.steps

    def step(self, loss: Tensor, decay: float = 1.0) -> None:
        """One update from this process's share of the loss."""
        self.optimiser.zero_grad()
        loss.backward()
        if ranks.count() > 1:
            ranks.add_up_gradients(list(self.trained.values()))
        for group, rate in zip(self.optimiser.param_groups, self.rates):
            group["lr"] = rate * decay
        self.optimiser.step()
        with torch.no_grad():
            self.head.constrain()

    def _hindered(self, rows: np.ndarray, maps: Maps) -> list[Maps]:
        """The same for an image in every epoch. Few held-out images get several versions each."""
        shape = (int(np.clip(HINDERED_IMAGES // max(1, len(self.held_out)), 1, 4)), *self.examples.shapes[0][:2])
        noise = np.stack([np.random.default_rng([self.seed, 0, row]).random(shape, np.float32) for row in rows], 1)
        versions = (self.head.hindered(maps, one, self.options) for one in upload(noise, self.examples.device))
        return [version for version in versions if version]

    def _validate(self, epoch: int, training_loss: float | None) -> None:
        """Without held-out images the last epoch is kept, and calibrated on training images."""
        rows = validation_rows(self.rows, self.held_out)
        scores, labels = scores_of(self.head, self.examples, rows, self._hindered), self.examples.labels[rows]
        if not (scores.isfinite().all() and math.isfinite(training_loss or 0)):
            raise InputError(f"training diverged in epoch {epoch}; lower --learning-rate or --backbone-rate")
        temperature, loss = calibrate(scores[0], labels)
        if len(scores) > 1:
            loss = (loss + calibrate(scores[1:].flatten(0, 1), np.tile(labels, len(scores) - 1))[1]) / 2
        history, checked = self.outcome.history, len(self.held_out) > 0
        accuracy = float((scores[0].argmax(1).numpy() == labels).mean())
        history.append(
            {"epoch": epoch, "training_loss": training_loss}
            | {"validation_loss": loss if checked else None, "validation_accuracy": accuracy if checked else None}
        )
        if not checked or loss <= history[self.outcome.best_epoch]["validation_loss"]:
            self.outcome.best_epoch, self.outcome.temperature = epoch, temperature
            self.best = {name: tensor.detach().clone() for name, tensor in self.trained.items()}

    def _state(self) -> Saved:
        """No random state is needed: each epoch seeds its own."""
        tensors = {f"best/{name}": tensor for name, tensor in self.best.items()}
        for name, tensor in self.trained.items():
            tensors[f"now/{name}"] = tensor
            tensors |= {f"{key}/{name}": value for key, value in self.optimiser.state.get(tensor, {}).items()}
        return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}, vars(self.outcome)

    @torch.no_grad()
    def _restore(self, arrays: dict[str, np.ndarray], outcome: dict[str, Any]) -> None:
        def like(tensor: Tensor, key: str) -> Tensor:
            return torch.empty_like(tensor).copy_(torch.from_numpy(arrays[key]).reshape(tensor.shape))

        self.outcome = Outcome(**outcome)
        for name, tensor in self.trained.items():
            tensor.copy_(like(tensor, f"now/{name}"))
            self.best[name] = like(tensor, f"best/{name}")
            if f"step/{name}" in arrays:
                state = {key: like(tensor, f"{key}/{name}") for key in ("exp_avg", "exp_avg_sq")}
                self.optimiser.state[tensor] = state | {"step": like(tensor.new_zeros(()), f"step/{name}")}
