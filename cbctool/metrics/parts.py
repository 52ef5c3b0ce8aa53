"""How good the parts of explanations are.

Distinctiveness and consistency follow Huang et al. (2023), who put a 72 px box around each part in a 224 px crop.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import combinations

import numpy as np

from cbctool.data.photo import Picture

REACH = 36 / 224  # of the object's box, each way from a part's centre
MIN_SHOWN = 8  # times that a part is shown, for its consistency to count
CONSISTENT = 0.8
MAP_SIDE = 128
MEASURES = ("parts_shown", "distinctiveness", "coverage", "drop", "random_drop", "on_object", "on_object_by_chance")


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """The intersection over union of the boxes that reach REACH around two points."""
    both = float(np.prod(np.clip(2 * REACH - abs(first - second), 0, None)))
    return both / (2 * (2 * REACH) ** 2 - both)


class PartScores:
    """The measures of one model's explanations, added up image by image."""

    def __init__(self) -> None:
        self.images = 0
        self.sums, self.counts = dict.fromkeys(MEASURES, 0.0), dict.fromkeys(MEASURES, 0)
        self.near_keypoints: dict[Hashable, list[dict[int, bool]]] = defaultdict(list)
        """For each part and each time that it was shown: whether it lay near each kind of visible keypoint."""

    def add(self, measure: str, values: Sequence[float] | np.ndarray) -> None:
        """Count values towards a measure's mean."""
        self.sums[measure] += float(np.sum(values))
        self.counts[measure] += len(values)

    def add_places(self, parts: Sequence[Hashable], centres: np.ndarray, picture: Picture) -> None:
        """Count where one image's parts lie. `centres` (n, 2) are x and y as shares of the picture."""
        self.images += 1
        self.add("parts_shown", [len(parts)])
        corner, far_corner = np.reshape(picture.box or (0, 0, 1, 1), (2, 2))
        extent = far_corner - corner
        self.add("distinctiveness", [1 - overlap(*pair) for pair in combinations(centres / extent, 2)])
        if (inside := picture.object_map(MAP_SIDE) > 127).any():
            x, y = (centres * MAP_SIDE).astype(int).clip(0, MAP_SIDE - 1).T
            self.add("on_object", inside[y, x])
            self.add("on_object_by_chance", [inside.mean()] * len(parts))
        for part, centre in zip(parts, centres) if picture.keypoints else ():
            near: dict[int, bool] = defaultdict(bool)
            for kind, *point in picture.keypoints or ():
                near[kind] |= bool((abs(centre - point) <= REACH * extent).all())
            self.near_keypoints[part].append(near)

    def _consistent(self) -> list[bool]:
        """For each part that is shown often enough: whether one kind of keypoint is near it in 80 % of the images."""
        consistent = []
        for shown in self.near_keypoints.values():
            if len(shown) >= MIN_SHOWN:
                hits = [[near[kind] for near in shown if kind in near] for kind in set().union(*shown)]
                consistent.append(any(len(one) >= MIN_SHOWN / 2 and np.mean(one) >= CONSISTENT for one in hits))
        return consistent

    def summary(self) -> dict[str, float | None]:
        """The means. One that the data or the head gives nothing for is None."""
        means = {name: self.sums[name] / self.counts[name] if self.counts[name] else None for name in MEASURES}
        consistent = self._consistent()
        return {"n": self.images} | means | {"consistency": float(np.mean(consistent)) if consistent else None}
