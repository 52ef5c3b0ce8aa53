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


def effective_count(groups: np.ndarray) -> float:
    """Kish's (sum m)^2 / sum m^2 over the groups' sizes m: as many independent images would give as steady a mean.

    It is the number of groups where those are of one size, and less where a few hold most of the images.
    """
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def _taken(sizes: np.ndarray, amount: int) -> np.ndarray:
    """A mask of the first groups, at least one, that hold about `amount` rows. Later ones that fit fill any gap."""
    is_taken = np.cumsum(sizes) - sizes / 2 < amount
    is_taken[:1] = True
    while len(fitting := np.flatnonzero(~is_taken & (sizes <= amount - sizes[is_taken].sum()))):
        is_taken[fitting[0]] = True
    return is_taken


def stratified_share(labels: np.ndarray, groups: np.ndarray, share: float, seed: int, fold: int = 0) -> np.ndarray:
    """A mask of about `share` of each class, never all of it. Rows of one group stay on one side.

    A group of several classes counts for the one that the fewest groups have. Each further `fold` takes as many of
    the rows that are left.
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    classes = labels.max() + 1
    pairs, counts = np.unique(group * classes + labels, return_counts=True)
    in_group, of_class = np.divmod(pairs, classes)
    by_rarity = np.lexsort((np.bincount(of_class)[of_class], in_group))
    rarest = by_rarity[np.unique(in_group[by_rarity], return_index=True)[1]]
    label, sizes = of_class[rarest], counts[rarest]
    in_order = np.argsort(first)  # so that the choice does not depend on the groups' values
    chosen = np.zeros(len(first), bool)
    random = np.random.default_rng(seed)
    for members in rows_by_label(label[in_order], classes):
        if share > 0 and len(members) > 1:
            left = in_order[random.permutation(members)]
            amount = round(share * sizes[left].sum())
            for _ in range(fold + 1):
                taken = left[_taken(sizes[left], amount)][: len(members) - 1]
                left = left[~np.isin(left, taken)]
            chosen[taken] = True
    mask = chosen[group]
    return mask & ~np.isin(group, group[~np.isin(labels, labels[~mask])])


def folds(labels: np.ndarray, groups: np.ndarray, share: float, seed: int) -> Iterator[np.ndarray]:
    """Masks of `stratified_share` in turn, until every row that can be held out has been, once."""
    return takewhile(np.any, (stratified_share(labels, groups, share, seed, fold) for fold in count()))
