"""Where labels have two readings, or none."""

import shlex
from collections.abc import Iterable
from dataclasses import replace

from cbctool.data.photo import Photo
from cbctool.errors import InputError


class UnclearLabels(InputError):
    """The photos are clear, and their classes or boxes are not. What needs no labels takes `photos`."""

    def __init__(self, photos: Iterable[Photo], message: str) -> None:
        super().__init__(message)
        self.photos = list({photo.path: replace(photo, label=None, box=None) for photo in photos}.values())


def column_option(role: str, name: str) -> str:
    """As it is typed."""
    return f"--column {shlex.quote(f'{role}={name}')}"
