"""From photos to features and to answers, beside timm: `python benchmarks/extraction.py [--photos DIR] [STAGE...]`."""

import argparse
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import timm
import torch
from PIL import Image
from synthetic import write_photos
from timing import Rows, seconds, show
from torchvision.transforms import v2

from cbctool import api
from cbctool.backbones.compiler import agreement
from cbctool.backbones.loading import new_backbone
from cbctool.backbones.presets import find_preset
from cbctool.backbones.runner import runner_for
from cbctool.data.inputs import evenly_spaced
from cbctool.options import Compute, Extraction
from cbctool.runtime.device import choose_device
from cbctool.runtime.files import scratch
from cbctool.store.collection import Collection

BARE_SCRIPT = """
import sys, timm, torch
from PIL import Image
model = timm.create_model("vit_small_patch14_reg4_dinov2.lvd142m", pretrained=True, img_size=224).eval()
with torch.no_grad():
    print(model(timm.data.create_transform(224)(Image.open(sys.argv[1]).convert("RGB"))[None]).argmax())
"""


def _linked(folder: Path, options: argparse.Namespace) -> list[Path]:
    """Links to an even sample of the user's photos, or made-up ones of 500 x 375."""
    if not options.photos:
        write_photos(folder, options.amount, (500, 375))
    else:
        folder.mkdir()
        photos = sorted(options.photos.rglob("*.jpg"))
        for number, i in enumerate(evenly_spaced(len(photos), options.amount)):
            (folder / f"{number:06}.jpg").symlink_to(photos[i].absolute())
    return sorted(folder.rglob("*.jpg"))


@torch.no_grad()
def timm_loop(photos: list[Path], output: Path, options: argparse.Namespace) -> None:
    """What one would write without cbctool, in float32."""
    name = find_preset(options.backbone).model
    sized = {"img_size": 224} if timm.get_pretrained_cfg(name).fixed_input_size else {}
    overlay = {"file": options.weights} if options.weights else None
    model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **sized).eval().to(options.device)
    normalise = v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    size = 256 if options.device.type == "cuda" else 8
    with h5py.File(output, "w") as file:
        for start in range(0, len(photos), size):
            images = [Image.open(photo).convert("RGB").resize((224, 224)) for photo in photos[start : start + size]]
            batch = torch.from_numpy(np.stack(images)).to(options.device).permute(0, 3, 1, 2) / 255
            file[str(start)] = model.forward_features(normalise(batch)).half().cpu().numpy()


def _beside_timm(kind: str, photos: list[Path], folder: Path, options: argparse.Namespace) -> Rows:
    """Each side loads its own network within the time. The best turn is one that finds the compiled graph cached."""

    def extract(precision: str) -> None:
        extraction = Extraction(options.backbone, weights=options.weights, precision=precision)
        compute = Compute(str(options.device))
        api.extract_features(folder / "photos", folder / f"{precision}.h5", extraction=extraction, compute=compute)

    works = [
        partial(timm_loop, photos, folder / "timm.h5", options),
        *(partial(extract, one) for one in options.precisions),
    ]
    theirs, *ours = seconds(*works, rounds=options.rounds)
    with h5py.File(folder / "timm.h5") as file:
        reference = torch.from_numpy(np.concatenate([file[key] for key in sorted(file, key=int)]))
    for precision, taken in zip(options.precisions, ours):
        stored = Collection(folder / f"{precision}.h5")
        maps = torch.from_numpy(stored.rows(stored.array_names[0], range(len(photos)))).flatten(1, 2)
        cells = reference[:, -maps.shape[1] :] if reference.ndim == 3 else reference.flatten(2).mT
        figures = f"{len(photos) / taken:.1f} a second, cosine {agreement(maps, cells):.4f}"
        yield f"{len(photos)} {kind}, {precision} ({figures})", "timm's float32 loop", taken, theirs


def photos_to_file(options: argparse.Namespace) -> Rows:
    """From JPEGs to the finished HDF5 file."""
    with scratch() as folder:
        yield from _beside_timm("photos", _linked(folder / "photos", options), folder, options)


def large_photos(options: argparse.Namespace) -> Rows:
    """The same with 12 megapixels: photos that are enlarged, and given a sensor's noise so that they weigh as much."""
    with scratch() as folder:
        (folder / "photos").mkdir()
        noise = np.random.default_rng(0).normal(0, 4, (3000, 4000, 3)).astype(np.int16)
        for i, photo in enumerate(_linked(folder / "small", options)[::2]):
            pixels = np.asarray(Image.open(photo).convert("RGB").resize((4000, 3000))) + noise
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / "photos" / f"{i:06}.jpg", quality=92)
        yield from _beside_timm("large photos", sorted((folder / "photos").iterdir()), folder, options)


@torch.no_grad()
def runtimes(options: argparse.Namespace) -> Rows:
    """The network alone on decoded pixels, in each runtime that could run it on a CPU."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    backbone, cpu = new_backbone(Extraction(options.backbone, weights=options.weights)), torch.device("cpu")
    with scratch() as folder, warnings.catch_warnings(action="ignore"):
        photos = _linked(folder / "photos", options)[:16]
        pixels = np.stack([Image.open(photo).convert("RGB").resize((224, 224)) for photo in photos])
        images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255

        def in_torch(bfloat16: bool) -> torch.Tensor:
            with torch.autocast("cpu", enabled=bfloat16):
                return torch.cat([backbone(batch).popitem()[1] for batch in images.split(8)])

        def in_onnx_runtime(name: str) -> Callable[[], torch.Tensor]:
            settings = onnxruntime.SessionOptions()
            settings.intra_op_num_threads = torch.get_num_threads()
            session = onnxruntime.InferenceSession(folder / name, settings)
            return lambda: torch.cat(
                [torch.tensor(session.run(None, {"images": one.numpy()})[0]) for one in images.split(8)]
            )

        def in_openvino(precision: str) -> Callable[[], torch.Tensor]:
            runner = runner_for(backbone.spec, Extraction(precision=precision), cpu)
            return lambda: runner.features(pixels).popitem()[1]

        torch.onnx.export(backbone, (images[:8],), folder / "float32.onnx", external_data=False, verbose=False)
        quantize_dynamic(folder / "float32.onnx", folder / "int8.onnx", ["MatMul"], per_channel=True)
        works = {
            "torch, float32": partial(in_torch, False),
            "torch, bfloat16": partial(in_torch, True),
            "ONNX Runtime, float32": in_onnx_runtime("float32.onnx"),
            "ONNX Runtime, its dynamic int8": in_onnx_runtime("int8.onnx"),
            "OpenVINO, auto": in_openvino("auto"),
            "OpenVINO, int8": in_openvino("int8"),
        }
        times, reference = seconds(*works.values(), rounds=options.rounds), in_torch(False)
        for (name, work), taken in zip(works.items(), times):
            yield f"{name} (cosine {agreement(work(), reference):.4f})", "torch, float32", taken, times[0]


def one_photo(options: argparse.Namespace) -> Rows:
    """Whole processes with warm caches: `predict` of each of the photos `--new`, with `--model`."""

    def python(*arguments: object) -> Callable[[], object]:
        offline = os.environ | {"HF_HUB_OFFLINE": "1"}
        return partial(
            subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True, env=offline
        )

    for photo in options.new:
        predict = python("-m", "cbctool", "predict", photo, "-m", options.model, "--device", options.device)
        works = predict, python("-c", BARE_SCRIPT, photo), python("-c", "import torch")
        ours, bare, importing = seconds(*works, rounds=1 + options.rounds)
        yield f"predict {photo.name}", "a bare timm script", ours, bare
        yield f"predict {photo.name}", "import torch", ours, importing


def main() -> None:
    """Run the stages that are named, or all."""
    stages = {stage.__name__: stage for stage in (photos_to_file, large_photos, runtimes, one_photo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", default=list(stages), help=", ".join(stages))
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs, in place of made-up ones")
    parser.add_argument("--amount", type=int, default=384)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precisions", nargs="+", default=["auto", "int8"])
    parser.add_argument("--backbone", default="dinov2-reg")
    parser.add_argument("--weights", help="the backbone's weights, on a machine without a network")
    parser.add_argument("--device", type=choose_device, default="auto")
    parser.add_argument("--model", help="a model on the default backbone, for one_photo")
    parser.add_argument("--new", type=Path, action="append", default=[], help="a photo for one_photo")
    options = parser.parse_args()
    show(stages[name](options) for name in options.stages)


if __name__ == "__main__":
    main()
