"""Kortylewski et al.'s Occluded-Vehicles and Occluded-COCO-Vehicles, as their loader reads them."""

from collections.abc import Iterator
from pathlib import Path

from cbctool.data.conditions import CLEAN, GRID_KINDS
from cbctool.data.photo import Photo
from cbctool.runtime.archives import is_file, is_folder, names_in
from cbctool.text import read_text

LEVELS = {"ONE": "L1", "FIVE": "L2", "NINE": "L3"}


def _ids(path: Path) -> list[str]:
    return read_text(path).split() if is_file(path) else []


def _find(root: Path, inner: str, *endings: str) -> tuple[Path, list[str]]:
    """The data set's own folder, and the classes that have a list there."""
    root = root / inner if is_folder(root / inner) else root
    names = [name for name in names_in(root) if not name.startswith(".")]
    return root, sorted({name.removesuffix(end) for end in endings for name in names if name.endswith(end)})


def _pascal_class(root: Path, label: str) -> Iterator[Photo]:
    outlines = root / "0_old_masks" / f"{label}_imagenet_occludee_mask"
    has_outlines = is_folder(outlines)

    def photo(name: str, split: str, condition: str = "", mask: Path | None = None) -> Photo:
        within = str(outlines / f"{mask.stem}.png") if mask and has_outlines else None
        return Photo(
            str(root / name), name, label, split, condition, mask=str(mask) if mask else None, mask_within=within
        )

    for key in _ids(root / f"{label}_imagenet_train.txt"):
        yield photo(f"TRAINING_DATA/{label}_imagenet/{key}.JPEG", "train")
    keys = _ids(root / f"{label}_imagenet_occ.txt")
    if is_folder(root / f"{label}LEVELZERO"):
        for key in dict.fromkeys(key[:-2] for key in keys):
            yield photo(f"{label}LEVELZERO/{key}.JPEG", "test", CLEAN)
    for word, level in LEVELS.items():
        for kind in GRID_KINDS:
            stem = f"{label}LEVEL{word}"
            folder = stem if kind == "object" else f"{stem}_{kind}"
            masks = root / (f"{stem}_mask_object" if kind == "object" else f"{stem}_mask")
            has_masks = is_folder(masks)
            for key in keys if is_folder(root / folder) else ():
                mask = masks / f"{key}.JPEG" if has_masks else None
                yield photo(f"{folder}/{key}.JPEG", "test", f"{level}-{kind}", mask)


def read_pascal(root: Path) -> list[Photo] | None:
    """`pascal3d+_occ`, or the folder above it."""
    root, classes = _find(root, "pascal3d+_occ", "_imagenet_train.txt", "_imagenet_occ.txt")
    return [photo for label in classes for photo in _pascal_class(root, label)] if classes else None


def read_coco(root: Path) -> list[Photo] | None:
    """`coco_occ`, or the folder above it. It has levels, but neither kinds nor masks."""
    root, classes = _find(root, "coco_occ", "_ZERO_train.txt", "_ZERO_test.txt")
    lists = [("ZERO_train", "zero", "train", ""), ("ZERO_test", "zero", "test", CLEAN)]
    lists += [(word, "occ", "test", level) for word, level in LEVELS.items()]
    photos = [
        Photo(str(root / f"{label}_{folder}/{key}.jpg"), f"{label}_{folder}/{key}.jpg", label, split, condition)
        for label in classes
        for name, folder, split, condition in lists
        for key in _ids(root / f"{label}_{name}.txt")
    ]
    return photos if classes else None
