"""Images that a Python program hands over: paths, PIL images, arrays and tensors."""

import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from PIL import Image

from cbctool.data.decoding import flattened, shallow, upright
from cbctool.data.depth import ValueRange
from cbctool.data.images import Images
from cbctool.data.photo import Photo, Picture, load
from cbctool.errors import InputError
from cbctool.store.index import UNLABELLED, Index

ACCEPTED = "a photo's path, a PIL image, a uint8 (H, W, 3) array, or a (3, H, W) tensor of uint8 or of floats in [0, 1]"


def _pixels(image: np.ndarray | torch.Tensor) -> np.ndarray:
    """As uint8 (H, W) or (H, W, channels). Arrays have their channels last, and tensors first unless they cannot."""
    described = f"{image.dtype} of shape {tuple(image.shape)}"
    if isinstance(image, torch.Tensor):
        if image.ndim == 3 and len(image) in (1, 3, 4):
            image = image.permute(1, 2, 0)
        if image.is_floating_point():
            if not ((image >= -0.01) & (image <= 1.01)).all():
                raise InputError("a float image must lie in [0, 1]; leave out any normalisation, which the model does")
            image = (255 * image.float().clamp(0, 1)).round().byte()
        image = image.numpy()
    if image.dtype != np.uint8 or image.size == 0 or image.shape[2:] not in ((), (1,), (3,), (4,)) or image.ndim < 2:
        raise InputError(f"{described} is not an image; give {ACCEPTED}")
    return image[..., 0] if image.shape[2:] == (1,) else image


def _picture(image: Any, warped_to: float, value_range: ValueRange | None) -> Picture:
    if isinstance(image, str | os.PathLike):
        if os.path.isdir(image):
            raise InputError(f"{image} is a folder; give its photos, or use cbctool.api, which reads data sets")
        return load(Photo(os.fspath(image), os.fspath(image)), warped_to=warped_to, value_range=value_range)
    if isinstance(image, np.ndarray | torch.Tensor):
        image = Image.fromarray(_pixels(image))
    if not isinstance(image, Image.Image):
        raise InputError(f"a {type(image).__name__} is not an image; give {ACCEPTED}")
    return Picture(flattened(shallow(upright(image), value_range))[0], 0)


def _each(images: Any) -> list[Any]:
    """One image or many. An array or tensor holds many if it has four dimensions."""
    if isinstance(images, np.ndarray | torch.Tensor):
        many = images.ndim == 4 or (isinstance(images, np.ndarray) and images.dtype.kind in "OU")
    else:
        many = isinstance(images, Iterable) and not isinstance(images, str | bytes)
    return list(images) if many else [images]


class InMemoryImages(Images):
    """Unlabelled images, each treated as the same photo would be in a file."""

    masked = False

    def __init__(self, images: Any) -> None:
        # The decoding threads must not touch a GPU: MPS ends the process.
        self.items = [item.detach().cpu() if isinstance(item, torch.Tensor) else item for item in _each(images)]
        for item in self.items:
            if isinstance(item, Image.Image):
                item.load()  # not on the decoding threads, which may be handed one open file twice
        names = [os.fspath(item) if isinstance(item, str | os.PathLike) else "image" for item in self.items]
        blank = np.full(len(names), "", object)
        labels, digests = np.full(len(names), UNLABELLED), np.zeros(len(names), np.uint64)
        super().__init__("the images", Index([], np.array(names, object), labels, blank, blank, digests), [])

    def identity(self) -> str:
        return str(id(self))

    def picture(self, i: int, silhouette: bool = False, warped_to: float = math.inf) -> Picture:
        return _picture(self.items[self.rows[i]], warped_to, self.value_range)

    def attempt(self, i: int, silhouette: bool = False, warped_to: float = math.inf) -> Picture:
        return self.picture(i, silhouette, warped_to)
