"""A model's record as the configuration file that rebuilds it."""

import textwrap
from typing import Any

import yaml

from cbctool.backbones.presets import FOLDER, HUB
from cbctool.errors import InputError, listing
from cbctool.store.model import CONCEPTS, GATE, ModelRecord
from cbctool.store.recipe import is_finetuned, photos_digest
from cbctool.text import printable

WIDTH = 118
MAX_CLASSES_SHOWN = 30
FILE = "config.yaml"
OUTPUTS = {
    "occlude": "occluded.h5",
    "extract-features": "features.h5",
    "learn-vcs": "concepts.h5",
    "fit-em": "em.h5",
    "train": "trained.h5",
    "edit": "edited.h5",
}
PATH_OPTIONS = ("masks", "background", "occluders", "textures", "like")

Sections = dict[str, dict[str, Any]]


def _sections(model: ModelRecord, label: str) -> Sections:
    """A section a command, with every option that had a value, so that a new default changes nothing."""
    if model.head == GATE:
        raise InputError(
            f"{label} combines two models at --gate {model.settings['gate']}, and a configuration holds one; "
            "run `info --config` on each of those"
        )
    if model.spec is None:
        raise InputError(f"{label} holds imported weights, which no configuration rebuilds; import them again")
    sections: Sections = {}
    for entry in (entry for entry in model.made_by if entry["command"] != "edit"):
        options = {name.replace("_", "-"): value for name, value in entry["options"].items() if value not in (None, [])}
        if sections.setdefault(entry["command"], options) != options:
            raise InputError(
                f"{label} went through {entry['command']} twice with different options, and a configuration holds "
                "one set; `info` without --config lists both"
            )
    is_pinned = model.spec.architecture and model.spec.revision
    backbone = f"{HUB}{model.spec.revision}" if is_pinned else model.spec.backbone
    features = {"backbone": backbone, "layer": model.spec.layers, "size": model.spec.size}
    return {"extract-features": features | sections.pop("extract-features", {})} | sections


def _data(model: ModelRecord) -> str:
    names = dict.fromkeys(entry["data"] for entry in model.made_by if entry.get("data"))
    called = f"{listing(names)}: " if names else ""
    photos = f"{len(model.digests)} photos whose photos_digest is {photos_digest(model.digests)}"
    classes = f"{len(model.classes)} classes: {listing(model.classes, MAX_CLASSES_SHOWN)}"
    return f"DATA is {called}{model.images} images from {photos}." + (f" It has {classes}." if model.classes else "")


def _commands(model: ModelRecord) -> list[str]:
    """The steps in their order, each reading what those before it wrote."""
    lines: list[str] = []
    images, data, earlier = "DATA", "DATA", None
    for entry in model.made_by:
        command, options = entry["command"], entry["options"]
        source = images if options.get("finetune") or options.get("augment") else data
        source = f"{images} {data}" if options.get("occluders") and command != "occlude" and data != images else source
        start = f" -m {earlier}" if earlier and command in ("fit-em", "train", "edit") else ""
        start += "".join(f" --remove {number}" for number in options.get("remove", ()))
        start += f" --occluders {options['occluders']}" if command == "edit" and options.get("occluders") else ""
        output = OUTPUTS[command]
        while any(line.endswith(f" {output}") for line in lines):
            output = f"re{output}"
        lines.append(f"  cbctool {command} {source}{start} --config {FILE} -o {output}")
        if command == "occlude":
            images = data = output
        elif command == "extract-features":
            data = output
        else:
            earlier = output
    return lines


def _caveats(model: ModelRecord, sections: Sections) -> list[str]:
    """What the record does not hold."""
    caveats = []
    if paths := sorted({name for options in sections.values() for name in PATH_OPTIONS if name in options}):
        caveats.append(f"Only the last part of a path is recorded, so complete those of {listing(paths)}.")
    if model.spec and model.spec.backbone.startswith(FOLDER):
        caveats.append("Complete the path of the backbone's folder.")
    elif is_finetuned(model):
        caveats.append("If fine-tuning started from a file of weights, add it as `weights` under extract-features.")
    elif model.spec and model.spec.weights:
        digest = model.spec.weights_digest[:8]
        caveats.append(f"The backbone's weights ({digest}) are not the hub's: add `weights` under extract-features.")
    if skipped := sorted({name for entry in model.made_by for name in entry.get("skipped", [])}):
        caveats.append(f"Left out as unreadable: {listing(skipped)}.")
    return caveats


def configuration(model: ModelRecord, label: str) -> str:
    """YAML for --config, under comments that name the data and the commands. `label` is for messages."""
    sections = _sections(model, label)
    versions = listing(dict.fromkeys(entry["version"] for entry in model.made_by))
    what = "these concepts" if model.head == CONCEPTS else f"this {model.head} model"
    comments = [f"cbctool {versions} made {what}. With this file as {FILE}, the steps are:", *_commands(model)]
    for paragraph in (_data(model), *_caveats(model, sections)):
        comments += textwrap.wrap(printable(paragraph), WIDTH, break_on_hyphens=False)
    header = "".join(f"# {printable(line)}\n" for line in comments)
    return header + yaml.safe_dump(sections, sort_keys=False, allow_unicode=True)
