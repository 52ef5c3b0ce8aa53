"""locate."""

from collections.abc import Callable, Iterator
from typing import Any

from cbctool.data.images import require_images
from cbctool.data.inputs import Paths, open_each
from cbctool.data.results import CocoResults, ListRows
from cbctool.data.scenes import pictures, whole_photos
from cbctool.graph.names import class_wnids, readable
from cbctool.model import load_models
from cbctool.option_groups.base import checked
from cbctool.option_groups.common import DEFAULT_MIN_PROBABILITY, BoxFormat
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.files import StrPath
from cbctool.views.folders import picture_folder, picture_stem

Row = dict[str, Any]
NO_OBJECT = dict.fromkeys(("label", "probability", "box", "hidden"))


def locate(
    images: Paths,
    model: StrPath,
    output: StrPath | None = None,
    *,
    threshold: float = DEFAULT_MIN_PROBABILITY,
    format: BoxFormat | None = None,
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> Iterator[Row]:
    """Yield `image`, `label`, `probability`, `box` and `hidden` for each object, and one empty row for a photo of none.

    With a `format`, the rows are COCO's results or those of a list, and a photo of nothing has none. Each photo is
    drawn in the folder `output`, if one is given.
    """
    checked("threshold", threshold, float, 0, 1)
    checked("format", format, BoxFormat | None)
    reading.refuse("masks", "crop", needs="where images are classified; locate always takes the whole photo")
    sets = [whole_photos(require_images(data, "locate")) for data in open_each(images, reading, labels=False)]
    (loaded,) = load_models([model], extraction, compute)
    loaded.require_finder("locate objects")
    classes = loaded.classes
    names = dict(zip(classes, readable(classes))) if any(class_wnids(classes)) else None
    convert: Callable[[Row], Row] | None = None
    if format:
        convert = CocoResults(sets, classes) if format == "coco" else ListRows(sets)
    for data in sets:
        loaded.backbone.check(data)
    folder = picture_folder(output)
    for data in sets:
        for i, picture in pictures(data):
            name, found, drawn = data.path(data.index.names[i]), loaded.objects(picture, threshold), {}
            if folder:
                from cbctool.views import scene, style

                drawn["picture"] = str(folder / f"{picture_stem(name, picture.rgb)}-objects.png")
                style.save(scene.draw(name, picture.rgb, found, classes), drawn["picture"])
            rows: list[Row] = [{"image": name} | one.describe(classes, picture) for one in found]
            if convert:
                yield from map(convert, rows)
                continue
            for row in rows or [{"image": name} | NO_OBJECT]:
                yield row | ({"name": names.get(row["label"])} if names else {}) | drawn
