"""Artifacts of earlier format versions, as the current one would hold them."""

import re
from typing import Any

import numpy as np

Meta = dict[str, Any]


def _depth(layer: str) -> tuple[bool, list[str | int]]:
    """The best guess from a name alone: `blocks.8` comes before `blocks.11`, and `last` after all others."""
    return layer == "last", [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", layer)]


def _from_version_1(meta: Meta) -> Meta:
    """Version 1 did not list a space's layers. Its CompNets number theirs by lattice, then by the alphabet."""
    if space := meta.get("space"):
        shapes = space["shapes"]
        names = sorted(shapes) if meta.get("head") == "compnet" else sorted(shapes, key=_depth)
        space["layers"] = sorted(names, key=lambda layer: -shapes[layer][0])
    for member in meta.get("members", []):
        _from_version_1(member)
    return meta


def _from_version_2(meta: Meta) -> Meta:
    """Version 2 told a transformer by how its name starts."""
    if space := meta.get("space"):
        transformers = ("vit_", "deit", "beit", "eva", "flexivit", "cait", "aimv2", "naflexvit")
        space["transformer"] = space["backbone"].startswith(transformers)
    for member in meta.get("members", []):
        _from_version_2(member)
    return meta


MIGRATIONS = {1: _from_version_1, 2: _from_version_2}
ADDED_IN = {"measured_on": 2, "importance": 3}
"""The arrays of a model that earlier versions lack, and for which they get an empty one."""


def migrated(meta: Meta, version: int) -> Meta:
    """The meta document of a file of this version, brought up to date."""
    for old, migrate in MIGRATIONS.items():
        if version <= old:
            meta = migrate(meta)
    return meta


def model_from_version_1(head: str, settings: Meta, made_by: list[Meta], parameters: dict[str, np.ndarray]) -> None:
    """Add, in place, what says that a head of version 1 knows no background. No score changes."""
    if head in ("cbc", "compnet"):
        settings["foreground_by"] = "none"
    if head == "cbc" and parameters:
        depth, parts = len(parameters["centre"]), len(parameters["components"])
        settings["softness"] = 0.0
        # Agreement passes disagreement at 0.5, but whitened components seldom reach it and all count as found.
        parameters["thresholds"] = np.full(parts, 0.5 if settings["start"] == "patches" else 0, np.float32)
        parameters["foreground.centre"] = np.zeros(depth, np.float32)
        parameters["foreground.weight"] = np.zeros(depth, np.float32)
        parameters["foreground.bias"] = np.ones(1, np.float32)
    elif head == "compnet" and parameters:
        (options,) = [entry["options"] for entry in made_by if entry["command"] == "fit-em"][-1:]
        settings["fitted_with"] = {name: options[name] for name in ("mixtures", "smoothing", "floor")} | {
            "foreground": False
        }
        for i, layer in enumerate(settings["layers"]):
            parameters[f"layers.{i}.omega"] = np.zeros(1, np.float32)
            layer |= {"background": 0, "own": 0, "best_share": 0.1, "dictionary": len(parameters[f"layers.{i}.mu"])}


def model_from_version_2(head: str, settings: Meta, made_by: list[Meta], finder: dict[str, np.ndarray]) -> None:
    """Add, in place, the numbers that version 2 read at prediction, and drop the options that it left unused."""
    if head not in ("concepts", "gate", "imported"):
        finding: Meta = {"zoom": 1.5, "tile_step": 0.75, "sharpness": 15.0, "seen": 0.25, "floor": 0.4}
        finding |= {"contained": 0.8, "box_weights": [6.5, 0.7], "scene_gain": [-0.06, 0.6, 0.15]}
        settings["tuning"] = {"reading": {"reach": 0.16}, "finding": finding}
    if head == "compnet":
        settings["layers"] = [layer | {"active": 2, "smooths_scores": True} for layer in settings["layers"]]
    if finder:  # its log odds were 2.2 at the familiarity from which an image is known
        finder["intercept"] = (2.2 + 6.5 * (1 - np.append(finder["level"], 0.85)[:1])).astype(np.float32)
        finder["extent"] = np.where(finder["self_cropped"], 1, finder["extent"]).clip(0, 0.9)
    for options in (entry["options"] for entry in made_by):
        for name in {"blur", "context"} & options.keys():
            if not options[name]:
                del options[name]
