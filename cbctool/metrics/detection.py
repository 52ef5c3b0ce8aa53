"""How well objects are located, by pycocotools' average precision."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np

MIN_IOU = 0.5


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


class Detections:
    """True and located boxes, photo by photo."""

    def __init__(self) -> None:
        self.truth: list[dict[str, Any]] = []
        self.answers: list[dict[str, Any]] = []
        self.found: list[bool] = []
        """For each photo with objects, whether its likeliest answer is right."""
        self.alarms: list[bool] = []
        """For each photo without, whether it got an answer."""

    @property
    def photos(self) -> int:
        """How many have been added."""
        return len(self.found) + len(self.alarms)

    def add(
        self, objects: Sequence[tuple[int, Sequence[float]]], answers: Sequence[tuple[int, Sequence[float], float]]
    ) -> None:
        """One photo's labels and boxes, and its answers with their probabilities, the likeliest first."""
        from pycocotools.mask import iou

        truth = [_annotation(len(self.truth) + i, self.photos, *one) for i, one in enumerate(objects, 1)]
        given = [
            _annotation(len(self.answers) + i, self.photos, label, box) | {"score": probability}
            for i, (label, box, probability) in enumerate(answers, 1)
        ]
        self.truth += truth
        self.answers += given
        if not truth:
            self.alarms.append(bool(given))
            return
        boxes = [one["bbox"] for one in truth if given and one["category_id"] == given[0]["category_id"]]
        self.found.append(bool(boxes and iou([given[0]["bbox"]], boxes, [0] * len(boxes)).max() >= MIN_IOU))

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
        figures = {"ap50": ap50, "ap": ap, "found": found, "false_alarms": false_alarms}
        return {"photos": self.photos, "objects": len(self.truth)} | figures
