"""Whether parts stay the same when a class is added: `python benchmarks/following.py CUB FEATURES`.

A model of all classes but one is followed with `train --like` on all of them. A part keeps its kind if the keypoint
that is most often nearest to its best match, in the test photos of its class, is the same one or its mirror image.
A second model, trained without --like, is the control. It also times `edit` against `train`.
"""

import argparse
import re
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch

from cbctool import api, load
from cbctool.data.choosing import TESTING
from cbctool.data.pairing import open_images_or_features
from cbctool.explain.patches import model_labels
from cbctool.options import Compute, Reading, TrainOptions

KINDS = {
    "head": ("beak", "crown", "forehead", "eye", "nape", "throat"),
    "body": ("back", "belly", "breast"),
    "wing": ("wing",),
    "leg": ("leg",),
    "tail": ("tail",),
}


def commonest_keypoints(cub: Path, features: Path, model: Path) -> dict[int, tuple[str, str, str]]:
    """For each part's number: its class, its commonest keypoint, and its commonest kind of keypoint."""
    names = [re.sub(r"^\d+ (left |right )?", "", line) for line in (cub / "parts/parts.txt").read_text().splitlines()]
    kind_of = {name: kind for kind, own in KINDS.items() for name in own}
    images, loaded = open_images_or_features([cub, features], Reading(), TESTING), load(model)
    member, votes = loaded.classifier, defaultdict(list)
    labels, numbers = model_labels(images, loaded.classes), np.array(member.record.catalogue.numbers)
    for batch, view in loaded.views(images):
        with torch.no_grad():
            centres = member.head.match_parts(member.maps(view.features))[1].unflatten(2, (2, 2)).mean(2).cpu().numpy()
        for position, own in zip(batch.positions, centres):
            keypoints, columns = np.array(images.picture(position).keypoints), member.owners == labels[position]
            for number, centre in zip(numbers[columns].tolist(), own[columns]):
                nearest = keypoints[np.linalg.norm(keypoints[:, 1:] - centre, axis=1).argmin(), 0]
                votes[number].append(names[int(nearest) - 1])
    owners = dict(zip(numbers.tolist(), member.owners))
    return {
        number: (
            loaded.classes[owners[number]],
            Counter(own).most_common(1)[0][0],
            Counter(map(kind_of.get, own)).most_common(1)[0][0],
        )
        for number, own in votes.items()
    }


def main() -> None:
    """Print a row a seed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cub", type=Path)
    parser.add_argument("features", type=Path)
    parser.add_argument("--head", default="cbc")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    features, classes = options.features, api.info(options.features)["classes"]
    training = TrainOptions(head=options.head, fresh=options.head == "compnet")
    with tempfile.TemporaryDirectory() as folder:
        first, like, plain, edited = (Path(folder, f"{name}.h5") for name in ("first", "like", "plain", "edited"))
        for seed in range(options.seeds):
            added, compute = classes[(2 * seed + 1) * len(classes) // (2 * options.seeds)], Compute(seed=seed)
            fewer = Reading(classes=[name for name in classes if name != added])
            api.train(features, first, options=training, reading=fewer, compute=compute)
            api.train(features, like, like=first)
            started = time.perf_counter()
            api.train(features, plain, options=training, compute=compute)
            trained = time.perf_counter()
            api.edit(features, plain, edited, remove=[api.parts(None, plain)[0]["part"]])
            ratio = (time.perf_counter() - trained) / (trained - started)
            before = commonest_keypoints(options.cub, features, first)
            for name, model in (("--like", like), ("control", plain)):
                after = commonest_keypoints(options.cub, features, model)
                same = np.array([np.equal(own, after[number]) for number, own in before.items()])
                keypoint, kind = (same[:, :1] & same[:, 1:]).mean(0)
                print(f"seed {seed}, {name}: {keypoint:.2f} keep their keypoint, {kind:.2f} its kind")
            print(f"seed {seed}: edit takes {ratio:.2f} of train's {trained - started:.1f} s")


if __name__ == "__main__":
    main()
