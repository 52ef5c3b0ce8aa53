"""One training loop for every head, with or without its backbone, on one process or many."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cbctool.errors import InputError
from cbctool.heads.objective import Duration, Objective, Randoms
from cbctool.option_groups.common import LoopOptions
from cbctool.parts.dataset import FeatureDataset, balancing_weights
from cbctool.runtime import distributed
from cbctool.runtime.device import to_device
from cbctool.runtime.progress import track

FINETUNE_EPOCHS = 10
MIN_AT_ONCE = 64  # images; a larger step adds up its gradients piece by piece, which bounds the memory
DIVERGED = "training diverged; lower --learning-rate or --backbone-rate"


def images_a_step(data: FeatureDataset) -> int:
    """It depends on the task alone, so that every device trains the same model."""
    return 32 if data.backbone else int(np.clip(data.classes // 2, 32, 512))


def usual_epochs(duration: Duration, data: FeatureDataset, batch_size: int) -> int:
    """How long to train when the user does not say."""
    if data.backbone:
        return FINETUNE_EPOCHS
    steps = math.ceil(len(data) / batch_size)
    return int(np.clip(math.ceil(duration.steps / steps), duration.min_epochs, duration.max_epochs))


def _in_pieces(images: np.ndarray, size: int) -> list[np.ndarray]:
    return [images[start : start + size] for start in range(0, len(images), size)]


def _backbone_group(backbone: nn.Module, is_local: bool, options: LoopOptions) -> dict[str, Any]:
    usual = 1e-4 if is_local else 1e-5
    rate = usual if options.backbone_rate is None else options.backbone_rate
    return {"params": list(backbone.parameters()), "lr": rate, "weight_decay": options.weight_decay}


class Trainer:
    """Adam with a cosine decay over `epochs`, on a loss in which every class counts equally."""

    def __init__(
        self, objective: Objective, data: FeatureDataset, options: LoopOptions, epochs: int, batch_size: int, seed: int
    ) -> None:
        self.objective, self.data, self.epochs, self.seed = objective, data, epochs, seed
        self.steps, self.image_weights = math.ceil(len(data) / batch_size), balancing_weights(data.labels)
        groups = objective.parameter_groups()
        if options.learning_rate is not None:
            groups = [group | {"lr": options.learning_rate} for group in groups]
        modules = nn.ModuleDict({"objective": objective})
        if data.backbone:
            modules["backbone"] = data.backbone.requires_grad_(True)
            groups.append(_backbone_group(data.backbone, data.is_local, options))
        self.weights = {name: weight for name, weight in modules.named_parameters() if weight.requires_grad}
        self.optimiser = torch.optim.Adam(groups, fused=data.device.type in ("cpu", "cuda"))
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimiser, max(1, epochs * self.steps))

    def _randoms(self, epoch: int, rows: np.ndarray) -> Randoms:
        return [np.random.default_rng([self.seed, epoch, row, 2]) for row in rows]

    def epoch(self, epoch: int) -> float:
        """One pass over the data, and its mean loss. Epochs count from 1."""
        data, rank, processes = self.data, distributed.rank(), distributed.world_size()
        batches = np.array_split(np.random.default_rng([self.seed, epoch]).permutation(len(data)), self.steps)
        at_once = max(MIN_AT_ONCE, data.batch_size)
        pieces = [_in_pieces(batch[rank::processes], at_once) for batch in batches]
        maps = data.read([piece for own in pieces for piece in own], epoch)
        total = torch.zeros((), device=data.device)
        for batch, own in zip(track(batches, f"Epoch {epoch}", self.steps), pieces):
            for piece in own:
                rows = data.rows[piece]
                losses = self.objective.of_rows(rows, next(maps), data.labels_of(piece), self._randoms(epoch, rows))
                loss = losses @ to_device(self.image_weights[piece], data.device) / len(batch)
                loss.backward()
                total += loss.detach()
            penalty = self.objective.penalty() / processes
            self.step(penalty)
            total += penalty.detach()
        distributed.all_reduce(total)
        if not total.isfinite():
            raise InputError(DIVERGED)
        return float(total) / self.steps

    def step(self, loss: Tensor) -> None:
        """One update, from the gradients so far and those of the rest of this process's share of the loss."""
        loss.backward()
        if distributed.world_size() > 1:
            distributed.all_reduce_gradients(list(self.weights.values()))
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.schedule.step()
        with torch.no_grad():
            self.objective.constrain()

    def state_dict(self) -> dict[str, Any]:
        """All that resuming needs. No random state is among it: each epoch seeds its own."""
        return {
            "weights": {name: weight.detach() for name, weight in self.weights.items()},
            "optimiser": self.optimiser.state_dict(),
            "schedule": self.schedule.state_dict(),
        }

    @torch.no_grad()
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from where `state_dict` was taken."""
        for name, weight in self.weights.items():
            weight.copy_(state["weights"][name])
        self.optimiser.load_state_dict(state["optimiser"])
        self.schedule.load_state_dict(state["schedule"])
