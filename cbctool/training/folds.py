"""Which training images each fold holds out."""

import math
from itertools import islice

import numpy as np

from cbctool.folds import folds
from cbctool.option_groups.common import Validation
from cbctool.parts.dataset import FeatureDataset
from cbctool.store.model import ModelRecord

ENOUGH_HELD_OUT = 200
MAX_HELD_OUT = 2000
MAX_HELD_OUT_A_CLASS = 5  # if that makes more
MAX_FOLDS = 10


def inherited(validation: Validation, earlier: ModelRecord | None) -> Validation:
    """A continued model keeps the folds that it was fitted with, unless there are to be none."""
    shares = [
        one["options"]["validation"] for one in (earlier.made_by if earlier else ()) if "validation" in one["options"]
    ]
    if validation.validation and shares and shares[-1]:
        validation.refuse(needs="to a new model, or as 0; this one keeps the folds that it was fitted with")
        return Validation(shares[-1])
    return validation


def held_out_folds(data: FeatureDataset, validation: Validation, seed: int) -> list[np.ndarray]:
    """A mask a fold. There are only as many as it takes to hold out enough images in all.

    An image with several labels has no one right answer, so it is held out only for want of others.
    """
    if data.is_mixed.any() and (masks := _folds(plain := data.subset(~data.is_mixed), validation, seed)):
        return [np.isin(data.groups, plain.groups[mask]) for mask in masks]
    return _folds(data, validation, seed)


def _folds(data: FeatureDataset, validation: Validation, seed: int) -> list[np.ndarray]:
    if not len(data):
        return []
    share = min(validation.validation, max(MAX_HELD_OUT, MAX_HELD_OUT_A_CLASS * data.classes) / len(data))
    masks = islice(folds(data.labels, data.groups, share, seed), min(MAX_FOLDS, math.ceil(1 / share)) if share else 0)
    taken: list[np.ndarray] = []
    for mask in masks:
        if np.sum(taken) < ENOUGH_HELD_OUT:
            taken.append(mask)
    return taken
