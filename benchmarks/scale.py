"""Peak memory and time of whole commands as the data grows: `python benchmarks/scale.py [images] [classes]`."""

import os
import subprocess
import sys
import time
from pathlib import Path

from synthetic import write_features, write_photos

from cbctool.runtime.files import scratch

SIZES = (2_000, 20_000)
STAGES = (
    "extract-features photos --backbone pixels --size 112 -o pixels.h5",
    "occlude photos --size 64 --level L2 --kind noise -o occluded.h5",
    "learn-vcs features.h5 -o concepts.h5",
    "fit-em features.h5 -m concepts.h5 -o em.h5",
    "train features.h5 --head compnet -m em.h5 --epochs 1 -o compnet.h5",
    "train features.h5 --head cbc --epochs 1 -o cbc.h5",
    "train features.h5 --head linear --epochs 1 -o linear.h5",
    "evaluate features.h5 -m compnet.h5 -m cbc.h5",
    "predict features.h5 -m compnet.h5",
)
MANY_CLASSES = (
    "learn-vcs features.h5 -o concepts.h5",
    "fit-em features.h5 -m concepts.h5 --mixtures 4 -o em.h5",
    "train features.h5 --head cbc --epochs 1 -o cbc.h5",
    "evaluate test.h5 -m em.h5 -m cbc.h5",
)


def measure(command: str, folder: Path) -> tuple[float, float]:
    """A command's peak resident megabytes, and its seconds."""
    start = time.perf_counter()
    with (folder / "log").open("w") as log:
        arguments = [sys.executable, "-m", "cbctool", *command.split()]
        process = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed: {(folder / 'log').read_text()}")
    return usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10), time.perf_counter() - start


def images() -> None:
    """Ten times the images, in 10 classes with 7 x 7 x 256 features."""
    print(f"command\tmegabytes at {SIZES[0]}\tat {SIZES[1]}\tratio\tseconds at {SIZES[0]}\tat {SIZES[1]}\tratio")
    with scratch() as few, scratch() as many:
        for folder, size in zip((few, many), SIZES):
            write_photos(folder / "photos", size, (96, 96))
            write_features(folder / "features.h5", size, 10, 7, 256)
        for command in STAGES:
            pairs = zip(measure(command, few), measure(command, many))
            print(command, *(f"{a:.0f}\t{b:.0f}\t{b / a:.2f}" for a, b in pairs), sep="\t", flush=True)


def classes() -> None:
    """1,000 classes of 6 images in 4 views with 14 x 14 x 512 features, and 1,000 images to evaluate."""
    print("command\tmegabytes\tseconds")
    with scratch() as folder:
        write_features(folder / "features.h5", 6000, 1000, 14, 512, views=4)
        write_features(folder / "test.h5", 1000, 1000, 14, 512, views=4)
        for command in MANY_CLASSES:
            print(command, *(f"{figure:.0f}" for figure in measure(command, folder)), sep="\t", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("images", "classes"):
        {"images": images, "classes": classes}[part]()
