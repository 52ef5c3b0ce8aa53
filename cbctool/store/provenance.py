"""The record of how an artifact was made."""

from typing import Any

from cbctool import __version__
from cbctool.option_groups.base import Options


def step(command: str, *groups: Options, **values: Any) -> dict[str, Any]:
    """An entry of an artifact's `made_by`."""
    options = {name: value for group in groups for name, value in group.record().items()}
    return {"command": command, "version": __version__, "options": options | values}
