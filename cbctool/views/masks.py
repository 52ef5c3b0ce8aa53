"""A lattice's maps at the size of the photo, which the lattice spans."""

import numpy as np
from PIL import Image, ImageColor

from cbctool.heads.base import Region
from cbctool.views.style import BLUE, VERMILION

REGION_COLOURS = {Region.BACKGROUND: "#FFFFFF", Region.OBJECT: BLUE, Region.OCCLUDER: VERMILION}


def enlarged(cells: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A lattice's values at each pixel of a photo of (width, height)."""
    return np.asarray(Image.fromarray(cells.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))


def occlusion_mask(occlusion: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """White where the photo looks hidden."""
    return Image.fromarray((enlarged(occlusion, size) > 0).astype(np.uint8) * 255)


def region_mask(regions: np.ndarray, occlusion: np.ndarray | None, size: tuple[int, int]) -> Image.Image:
    """A palette image whose pixels are Region's numbers. Its occluder is that of `occlusion_mask`."""
    object_lead = (regions == Region.OBJECT).astype(int) - (regions == Region.BACKGROUND)
    pixels = np.where(enlarged(object_lead, size) > 0, Region.OBJECT, Region.BACKGROUND).astype(np.uint8)
    if occlusion is not None:
        pixels[enlarged(occlusion, size) > 0] = Region.OCCLUDER
    mask = Image.fromarray(pixels)
    mask.putpalette([level for region in Region for level in ImageColor.getrgb(REGION_COLOURS[region])])
    return mask
