"""The page of `audit`, and the cards in which it and the report show suspect photos."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from cbctool.auditing.photos import Audit, Finding
from cbctool.auditing.shortcuts import Shortcut, Shortcuts
from cbctool.data.images import Images
from cbctool.data.inputs import evenly_spaced
from cbctool.store.index import Index
from cbctool.views import pages
from cbctool.views.part_cards import Sighting, sighting
from cbctool.views.style import reduced

MAX_SHOWN = 100  # of each kind
PHOTO_SIDE = 200
EXAMPLES = 2
KINDS = {
    "label": "Labels that may be wrong",
    "duplicate": "Copies",
    "leak": "Groups in two splits",
    "unusual": "Unusual photos",
}


def cards(audit: Audit, findings: Sequence[Finding], index: Index, images: Images | None) -> list[dict[str, Any]]:
    """Each finding with its photo, and beside it the original of a copy or some photos of the suggested class."""
    labels, suspects = index.label_names(), [finding.row for finding in audit.findings]

    def shown(row: int) -> dict[str, Any]:
        photo: Image.Image | None = None
        if images is not None:
            photo = reduced(images.picture(row, warped_to=PHOTO_SIDE).rgb, PHOTO_SIDE)
        return {"name": index.names[row], "label": labels[row], "photo": photo}

    def beside(finding: Finding) -> list[int]:
        if finding.suggested is None or images is None:
            return [] if finding.other is None else [finding.other]
        sound = np.setdiff1d(np.flatnonzero(index.labels == index.classes.index(finding.suggested)), suspects)
        return [int(row) for row in sound[evenly_spaced(len(sound), EXAMPLES)]]

    return [{"finding": one, "image": shown(one.row), "beside": list(map(shown, beside(one)))} for one in findings]


def _without_folders(command: str | None) -> str | None:
    """A page is passed on, and so holds no absolute path."""
    if command is None:
        return None
    words = (os.path.basename(word.rstrip("/")) if os.path.isabs(word) else word for word in shlex.split(command))
    shown = " ".join(word if word == "&&" else shlex.quote(word) for word in words)
    return shown if shown == command else f"{shown}  # complete the paths first"


def shortcut_cards(
    shortcuts: Shortcuts, index: Index, images: Images | None
) -> list[tuple[Shortcut, list[Sighting], list[tuple[str | None, Image.Image]]]]:
    """Each shortcut with the places of its mark, or with photos whose object is painted out and their classes."""
    labels = index.label_names()
    return [
        (
            replace(shortcut, command=_without_folders(shortcut.command)),
            [sighting(images, one.row, one.box) for one in shortcut.examples if one.box and images is not None],
            [(labels[one.row], reduced(one.painted, PHOTO_SIDE)) for one in shortcut.examples if one.painted],
        )
        for shortcut in shortcuts.found[:MAX_SHOWN]
    ]


def audit_page(name: str, audit: Audit, shortcuts: Shortcuts, index: Index, images: Images | None) -> str:
    """One offline HTML page. Without images it has only their names."""
    counts: Counter[str] = Counter(finding.kind for finding in audit.findings)
    by_kind = {kind: [one for one in audit.findings if one.kind == kind][:MAX_SHOWN] for kind in KINDS}
    sections = [
        {"kind": kind, "title": title, "count": counts[kind], "cards": cards(audit, by_kind[kind], index, images)}
        for kind, title in KINDS.items()
    ]
    return pages.render(
        "audit.html",
        name=name,
        images=len(index),
        audit=audit,
        surroundings=shortcuts.surroundings,
        shortcut_cards=shortcut_cards(shortcuts, index, images),
        sections=sections,
        has_photos=images is not None,
    )
