"""parts --scores."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from cbctool.data.inputs import Paths, open_each
from cbctool.data.pairing import paired
from cbctool.model import load_models
from cbctool.option_groups.base import checked
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.files import StrPath


def part_scores(
    data: Paths,
    model: StrPath,
    *,
    part: Sequence[int] = (),
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> Iterator[dict[str, Any]]:
    """Yield each image's JSON row, whose `scores` are the best cosines of all parts, or of those in `part`."""
    (loaded,) = load_models([model], extraction, compute)
    member = loaded.classifier.members[-1]
    numbers = checked("part", part, list[int], low=0) or sorted(member.record.catalogue.numbers)
    columns, keys = member.record.catalogue.columns(numbers), list(map(str, numbers))
    sets = paired(open_each(data, reading, labels=False), reading)
    for one in sets:
        loaded.backbone.check(one)
    for one in sets:
        for batch, view in loaded.views(one):
            with torch.no_grad():
                matches = member.head.match_parts(member.maps(view.features))[0].cpu()[:, columns]
            index, rounded = batch.index, matches.double().round(decimals=4).tolist()
            for i, (label, row) in enumerate(zip(index.label_names(), rounded)):
                where = {"split": index.splits[i] or None, "condition": index.conditions[i] or None}
                yield {"image": one.path(index.names[i]), "label": label} | where | {"scores": dict(zip(keys, row))}
