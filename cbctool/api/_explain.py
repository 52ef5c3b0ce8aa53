"""explain."""

from pathlib import Path
from typing import Any, get_args

from cbctool.data.images import Images, require_images
from cbctool.data.inputs import Paths, open_each
from cbctool.data.pairing import open_with_features, paired
from cbctool.data.photo import Picture
from cbctool.errors import UsageError
from cbctool.explain.attributions import ClassExplanation, Explanation, class_numbers, explain_images, named_members
from cbctool.explain.patches import ANY_CLASS, find_top_patches
from cbctool.locating.framing import view_of
from cbctool.model import Model, load_models
from cbctool.option_groups.base import require_choice
from cbctool.options import (
    Compute,
    Extraction,
    PlotFormat,
    Reading,
)
from cbctool.runtime.files import (
    StrPath,
    replacing,
)
from cbctool.runtime.progress import track
from cbctool.views import explanation, masks, style
from cbctool.views.folders import picture_folder, picture_stem, plain


def _write_pictures(folder: Path, name: str, photo: Picture, explained: list[Explanation], format: str) -> str:
    """Draw all models in one picture, whose path is returned, and write each CompNet's masks."""
    stem = picture_stem(name, photo.rgb)
    picture = str(folder / f"{stem}.{format}")
    style.save(explanation.draw(name, photo, [case for one in explained for case in one.classes]), picture)
    for i, one in enumerate(explained):
        predicted = [case for case in one.classes if case.role == "predicted"][-1]
        occlusion, regions = predicted.attribution.occlusion, predicted.attribution.regions
        if occlusion is None:
            continue
        model = f"-{i + 1}-{plain(one.model)}" if len(explained) > 1 else ""
        left, top, right, bottom = photo.pixel_box(one.frame)
        size, whole = (right - left, bottom - top), (-left, -top, photo.rgb.width - left, photo.rgb.height - top)
        one.mask = str(folder / f"{stem}{model}-mask.png")
        with replacing(one.mask) as path:
            masks.occlusion_mask(occlusion, size).crop(whole).save(path, "PNG")
        if regions is not None:
            one.region_mask = str(folder / f"{stem}{model}-regions.png")
            with replacing(one.region_mask) as path:
                masks.region_mask(regions, occlusion, size).crop(whole).save(path, "PNG")
    return picture


def _add_nearest(model: Model, shown: list[ClassExplanation], library: Images) -> None:
    """Give each part that a model's heads show its nearest training patches."""
    for head, member in named_members(model.name, model.classifier).items():
        own = [case for case in shown if case.head == head]
        if wanted := [(part.number, ANY_CLASS) for case in own for part in case.parts]:
            found = find_top_patches(member, model.backbone, library, wanted).patches
            nearest = {part: patches for (part, _), patches in found.items()}
            for case in own:
                case.nearest = nearest


def explain(
    images: Paths,
    models: Paths,
    output: StrPath | None = None,
    *,
    asked: str | None = None,
    train: Paths | None = None,
    format: PlotFormat = "png",
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> list[dict[str, Any]]:
    """Take apart each model's score of each image for the predicted class, and for the runner-up or the class `asked`.

    Returns the numbers, and draws them in the folder `output` if one is given. Without it, `images` may be
    stored features. With the images `train`, each part has its nearest patches among them; their stored features may be
    named beside them.
    """
    require_choice("format", format, get_args(PlotFormat))
    if output is None and format != "png":
        raise UsageError("--format only applies to pictures; name their folder with -o")
    sets = paired(open_each(images, reading, labels=False), reading)
    for data in sets if output is not None else ():
        require_images(data, "a picture (--json does without)")
    training = Reading(crop=reading.crop, skip_bad=reading.skip_bad)
    library = open_with_features(train, training, "--train") if train else None
    loaded = load_models(models, extraction, compute)
    backbone = loaded[0].backbone
    for model in loaded:
        class_numbers([asked] if asked else [], model.classes)
    for data in sets:
        backbone.check(data)
    folder = picture_folder(output)

    found = []
    for data in sets:
        for batch in backbone.batches(data, "Explaining"):
            by_model = [
                explain_images(m.name, m.classifier, view_of(m.classifier, backbone, data, batch), asked)
                for m in loaded
            ]
            found += [(data, position, explained) for position, *explained in zip(batch.positions.tolist(), *by_model)]
    if library:
        shown = [case for *_, explained in found for one in explained for case in one.classes]
        for model in loaded:
            _add_nearest(model, shown, library)

    results = []
    for data, position, explained in track(found, "Drawing", len(found)):
        name, picture = data.path(data.index.names[position]), None
        if folder and isinstance(data, Images):
            picture = _write_pictures(folder, name, data.picture(position), explained, format)
        results.append({"image": name, "picture": picture, "models": [one.describe() for one in explained]})
    return results
