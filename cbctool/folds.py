"""The one way in which images are held out."""

from collections.abc import Iterator
from itertools import count, takewhile

import numpy as np

USUAL_SHARE = 0.2
"""Five folds."""


def rows_by_label(labels: np.ndarray, classes: int) -> list[np.ndarray]:
    """For each class, its rows in order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(1, classes)))


def stratified_share(labels: np.ndarray, groups: np.ndarray, share: float, seed: int, fold: int = 0) -> np.ndarray:
    """A mask of about `share` of each class, never all of it. Rows of one group stay on one side.

    Each further `fold` takes as many of the rows that are left.
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    in_order = np.argsort(first)  # so that the choice does not depend on the groups' values
    chosen = np.zeros(len(first), bool)
    random = np.random.default_rng(seed)
    for members in rows_by_label(labels[first[in_order]], labels.max() + 1):
        if share > 0 and len(members) > 1:
            amount = int(np.clip(round(share * len(members)), 1, len(members) - 1))
            chosen[in_order[random.permutation(members)[fold * amount : (fold + 1) * amount]]] = True
    mask = chosen[group]
    return mask & ~np.isin(group, group[~np.isin(labels, labels[~mask])])


def folds(labels: np.ndarray, groups: np.ndarray, share: float, seed: int) -> Iterator[np.ndarray]:
    """Masks of `stratified_share` in turn, until every row that can be held out has been, once."""
    return takewhile(np.any, (stratified_share(labels, groups, share, seed, fold) for fold in count()))
