"""explain."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cbctool.api.applying import Classifiers, ready
from cbctool.api.common import named_models
from cbctool.data.images import Images, require_images
from cbctool.data.inputs import FITTING, Paths, open_each, open_images
from cbctool.errors import InputError, suggestion
from cbctool.features.extract import FeatureStream
from cbctool.features.patches import ANY_CLASS, Patch, survey
from cbctool.graph.names import readable
from cbctool.models.classifier import Classifier, Features
from cbctool.models.explanation import Case, cases
from cbctool.options import Compute, Extraction, PlotFormat, Reading
from cbctool.runtime.files import StrPath, check_output, replacing
from cbctool.runtime.progress import track
from cbctool.store.index import find_classes
from cbctool.views import explanation, style
from cbctool.views.explanation import Column


def members_of(classifiers: Classifiers) -> dict[str, Classifier]:
    """The heads to explain. A gate's two stand side by side."""
    return {
        name if len(classifier.members) == 1 else f"{name}/{role}": member
        for name, classifier in classifiers.items()
        for role, member in zip(("deep", "compnet"), classifier.members)
    }


def each_image(stream: FeatureStream, images: Images) -> Iterator[tuple[int, Features]]:
    """Each image's position and features, as a batch of one."""
    for batch in stream(images, "Explaining"):
        for i, position in enumerate(batch.positions.tolist()):
            yield position, {key: array[i : i + 1] for key, array in batch.arrays.items()}


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """Classes by their own names or their readable ones."""
    shown, own = readable(classes), find_classes(names, classes)
    found = np.where(own >= 0, own, find_classes(names, shown))
    for name in np.array(names, object)[found < 0]:
        raise InputError(f"the model has no class '{name}'; {suggestion(name, shown)}")
    return found.tolist()


def _safe(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_")[:40]


def _stem(name: str, photo: Image.Image) -> str:
    """A plain file name that two different images do not share."""
    digest = hashlib.sha256(name.encode(errors="replace") + photo.tobytes()).hexdigest()[:8]
    return f"{_safe(Path(name).stem) or 'image'}-{digest}"


def _write_pictures(
    folder: Path, result: dict[str, Any], photo: Image.Image, columns: list[Column], format: str
) -> None:
    stem = _stem(result["image"], photo)
    result["picture"] = str(folder / f"{stem}.{format}")
    style.save(explanation.draw(result["image"], photo, columns), result["picture"])
    for i, answer in enumerate(result["models"]):
        predicted = [case for case in answer["classes"] if case["role"] == "predicted"][-1]
        if predicted["occlusion"]:
            model = f"-{i + 1}-{_safe(answer['model'])}" if len(result["models"]) > 1 else ""
            answer["mask"] = str(folder / f"{stem}{model}-mask.png")
            with replacing(answer["mask"]) as path:
                explanation.occlusion_mask(np.array(predicted["occlusion"]), photo.size).save(path, "PNG")


def _nearest(
    member: Classifier, shown: list[Case], library: Images | None, stream: FeatureStream
) -> dict[int, list[Patch]]:
    wanted = [(part.number, ANY_CLASS) for case in shown for part in case.favour + case.against]
    found = survey(member, library, stream, wanted).patches if library and wanted else {}
    return {part: patches for (part, _), patches in found.items()}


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

    Returns the numbers, and draws them in the folder `output` if one is given. With the images `train`, each part
    has its nearest patches among them.
    """
    sets = [require_images(data, "explain") for data in open_each(images, reading)]
    training = Reading(crop=reading.crop, skip_bad=reading.skip_bad)
    library = open_images(train, training, "--train", FITTING) if train else None
    classifiers, stream = ready(named_models(models), extraction, compute)
    heads = {name: members_of({name: classifier}) for name, classifier in classifiers.items()}
    members = members_of(classifiers)
    names = {name: readable(member.model.classes) for name, member in members.items()}
    others = {
        n: (class_numbers([asked], m.model.classes)[0], "asked about") if asked else None for n, m in members.items()
    }
    for data in sets:
        stream.check(data)
    if output is not None:
        if Path(output).is_file():
            raise InputError(f"{output} is a file; name a folder for the pictures")
        Path(output).mkdir(parents=True, exist_ok=True)
        check_output(Path(output) / "picture")

    found = []
    for data in sets:
        for position, features in each_image(stream, data):
            answers: list[dict[str, Any]] = []
            for name, classifier in classifiers.items():
                probability, label = classifier(features).probabilities[0].max(0)
                answers.append(
                    {"model": name, "label": classifier.model.classes[label], "probability": float(probability)}
                )
            own = {name: cases(member, features, names[name], others[name]) for name, member in members.items()}
            found.append((data, position, answers, own))

    nearest = {
        name: _nearest(member, [case for *_, own in found for case in own[name]], library, stream)
        for name, member in members.items()
    }

    results = []
    for data, position, answers, own in track(found, "Drawing", len(found)):
        result = {"image": data.path(data.index.names[position]), "picture": None, "models": answers}
        columns = [Column(name, case, nearest[name]) for name in members for case in own[name]]
        for answer in answers:
            answer |= {"mask": None, "classes": [c.describe() for c in columns if c.model in heads[answer["model"]]]}
        if output is not None:
            _write_pictures(Path(output), result, data.picture(position).rgb, columns, format)
        results.append(result)
    return results
