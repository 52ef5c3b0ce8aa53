"""The time that `locate` takes for a scene, as a ratio to that of `predict` for a crop, and its peak memory.

Usage: locating.py MODEL CROPS SCENES...
"""

import resource
import sys
import time
from collections.abc import Iterator
from typing import Any

from cbctool import api


def seconds_an_image(rows: Iterator[dict[str, Any]]) -> float:
    """From the first answer on, so that loading the model does not count. Prints the peak memory along the way."""
    images, start = {next(rows)["image"]}, time.perf_counter()
    for row in rows:
        if row["image"] not in images and len(images) % 50 == 10:
            print(f"  after {len(images)} images: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
        images.add(row["image"])
    return (time.perf_counter() - start) / (len(images) - 1)


def main(model: str, crops: str, *scenes: str) -> None:
    crop = seconds_an_image(api.predict(crops, model))
    print(f"a crop: {crop:.3f} s")
    for folder in scenes:
        scene = seconds_an_image(api.locate(folder, model))
        print(f"a scene of {folder}: {scene:.3f} s, {scene / crop:.1f} times that")


if __name__ == "__main__":
    main(*sys.argv[1:])
