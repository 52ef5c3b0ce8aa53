"""The metadata of earlier format versions, as the current one has it."""

import re
from typing import Any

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


MIGRATIONS = {1: _from_version_1}


def migrated(meta: Meta, version: int) -> Meta:
    """The meta document of a file of this version, brought up to date."""
    for old, migrate in MIGRATIONS.items():
        if version <= old:
            meta = migrate(meta)
    return meta
