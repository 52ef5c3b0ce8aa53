"""How well objects are located, by pycocotools' average precision."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np

MIN_IOU = 0.5
BINS = (0.5, 0.9)
"""Where the probabilities of answers are parted, to set what was stated against what was right."""
Labelled = tuple[int, Sequence[float]]
"""A class and a box."""


def _annotation(number: int, photo: int, label: int, box: Sequence[float]) -> dict[str, Any]:
    left, top, right, bottom = box
    sides = [right - left, bottom - top]
    return {
        "id": number,
        "image_id": photo,
        "category_id": label,
        "bbox": [left, top, *sides],
        "area": sides[0] * sides[1],
        "iscrowd": 0,
    }


def are_right(answers: Sequence[Labelled], objects: Sequence[Labelled]) -> list[bool]:
    """For answers, the likeliest first: whether each overlaps an object of its class that no earlier one has taken."""
    from pycocotools.mask import iou

    if not (answers and objects):
        return [False] * len(answers)
    given, true = ([_annotation(0, 0, *one)["bbox"] for one in side] for side in (answers, objects))
    overlaps = iou(given, true, [0] * len(true)) * np.equal.outer(
        *([one[0] for one in side] for side in (answers, objects))
    )
    right = []
    for row in overlaps:
        right.append(bool(row.max() >= MIN_IOU))
        overlaps[:, row.argmax()] *= not right[-1]
    return right


class Detections:
    """True and located boxes, photo by photo."""

    def __init__(self) -> None:
        self.truth: list[dict[str, Any]] = []
        self.answers: list[dict[str, Any]] = []
        self.found: list[bool] = []
        """For each photo with objects, whether its likeliest answer is right."""
        self.alarms: list[bool] = []
        """For each photo without, whether it got an answer."""
        self.stated: list[tuple[int, float, bool]] = []
        """Each answer's class and probability, and whether it is right."""

    @property
    def photos(self) -> int:
        """How many have been added."""
        return len(self.found) + len(self.alarms)

    def add(self, objects: Sequence[Labelled], answers: Sequence[tuple[int, Sequence[float], float]]) -> None:
        """One photo's labels and boxes, and its answers with their probabilities, the likeliest first."""
        right = are_right([(label, box) for label, box, _ in answers], objects)
        self.stated += [(label, probability, is_right) for (label, _, probability), is_right in zip(answers, right)]
        truth = [_annotation(len(self.truth) + i, self.photos, *one) for i, one in enumerate(objects, 1)]
        given = [
            _annotation(len(self.answers) + i, self.photos, label, box) | {"score": probability}
            for i, (label, box, probability) in enumerate(answers, 1)
        ]
        self.truth += truth
        self.answers += given
        if truth:
            self.found.append(any(right[:1]))
        else:
            self.alarms.append(bool(given))

    def _calibration(self) -> list[dict[str, Any]]:
        """For each of the BINS that has answers: how many, their mean probability, and the share that is right.

        A set says nothing of a class that it has no box of, so such answers are left out.
        """
        labels = {one["category_id"] for one in self.truth}
        stated = np.array([rest for label, *rest in self.stated if label in labels], float).reshape(-1, 2)
        bins = (stated[np.digitize(stated[:, 0], BINS) == number] for number in range(len(BINS) + 1))
        return [
            {"answers": len(one), "stated": float(one[:, 0].mean()), "right": float(one[:, 1].mean())}
            for one in bins
            if len(one)
        ]

    def _average_precisions(self) -> tuple[float | None, float | None]:
        """At an IoU of 0.5, and as COCO's mean over 0.5 to 0.95. Each is a mean over the classes that have objects."""
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval

        def indexed(annotations: list[dict[str, Any]]) -> Any:
            coco, labels = COCO(), sorted({one["category_id"] for one in self.truth})
            coco.dataset = {
                "images": [{"id": photo} for photo in range(self.photos)],
                "categories": [{"id": label} for label in labels],
                "annotations": annotations,
            }
            coco.createIndex()
            return coco

        if not self.truth:
            return None, None
        with redirect_stdout(io.StringIO()):
            scoring = COCOeval(indexed(self.truth), indexed(self.answers), "bbox")
            scoring.evaluate()
            scoring.accumulate()
            scoring.summarize()
        return float(scoring.stats[1]), float(scoring.stats[0])

    def summary(self) -> dict[str, Any]:
        """The figures, as `evaluate` returns them."""
        ap50, ap = self._average_precisions()
        found, false_alarms = (float(np.mean(photos)) if photos else None for photos in (self.found, self.alarms))
        figures = {
            "ap50": ap50,
            "ap": ap,
            "found": found,
            "false_alarms": false_alarms,
            "calibration": self._calibration(),
        }
        return {"photos": self.photos, "objects": len(self.truth)} | figures
