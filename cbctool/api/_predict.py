"""predict."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cbctool.data.inputs import Paths, open_each
from cbctool.graph.names import class_wnids, readable
from cbctool.model import load_models
from cbctool.option_groups.base import checked
from cbctool.options import Compute, Extraction, Reading
from cbctool.parts.lattice import WHOLE
from cbctool.runtime.files import StrPath
from cbctool.runtime.progress import log


def predict(
    data: Paths,
    model: StrPath,
    *,
    top: int = 1,
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> Iterator[dict[str, Any]]:
    """Yield `image`, `label`, `probability` and `known` for the `top` classes of each image.

    Where classes are wnids, `name` is the readable one. Where any of the images have labels, `true` is each one's.
    """
    checked("top", top, int, low=1)
    (loaded,), sets = load_models([model], extraction, compute), open_each(data, reading, labels=False)
    classes = loaded.classes
    names, by_wnid = readable(classes), any(class_wnids(classes))
    for one in sets:
        loaded.backbone.check(one)
    member, scenes = loaded.classifier.members[-1], 0
    labelled = any(one.index.present() for one in sets)
    for one in sets:
        for batch, view in loaded.views(one):
            scenes += sum(frame != WHOLE for frame in view.frames)
            truths = [{"true": name} if labelled else {} for name in batch.index.label_names()]
            answers = zip(batch.index.names, loaded.probabilities(view.features), member.known(view.features), truths)
            for image, row, known, truth in answers:
                for label in np.argsort(-row, kind="stable")[:top]:
                    answer = {"image": one.path(image), "label": classes[label], "probability": float(row[label])}
                    yield answer | ({"name": names[label]} if by_wnid else {}) | {"known": known} | truth
    if scenes:
        log.info(f"looked at the main object, not the whole frame, in {scenes} of the images; `locate` gives them all")
