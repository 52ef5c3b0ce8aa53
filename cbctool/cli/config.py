"""--config: a YAML file of option defaults, with a section a command."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import typer

from cbctool.errors import InputError, UsageError, suggestion
from cbctool.options import ConceptOptions, EmOptions, Extraction, Options

INHERITED: dict[str, dict[str, type[Options]]] = {
    "split": {"extract-features": Extraction},
    "learn-vcs": {"extract-features": Extraction},
    "train": {"extract-features": Extraction, "learn-vcs": ConceptOptions, "fit-em": EmOptions},
}
"""A command that can do another's work takes that command's options for it."""


def _section(invocation: typer.Context, command: Any, values: Any, where: str) -> dict[str, Any]:
    if not isinstance(values, dict) and values != "":
        raise UsageError(f"{where} must hold indented lines like `option: value`")
    known = {name[2:]: p for p in command.params for name in p.opts if name.startswith("--") and name != "--config"}
    defaults = {}
    for key, value in (values or {}).items():
        if (parameter := known.get(key.removeprefix("--").replace("_", "-"))) is None:
            raise UsageError(f"{where} has no option '{key}'; {suggestion(key, known)}")
        items = value if isinstance(value, list) and parameter.multiple else [value]
        if not all(isinstance(item, str) and item for item in items):
            raise UsageError(f"{where}: '{key}' needs {'a value or a list' if parameter.multiple else 'one value'}")
        try:
            parameter.process_value(invocation, items if parameter.multiple else value)
        except typer.BadParameter as error:
            raise UsageError(f"{where}: '{key}': {error.message}") from error
        defaults[parameter.name] = items if parameter.multiple else value
    return defaults


def apply_config(invocation: typer.Context, path: Path | None) -> Path | None:
    """Make a file's values the command's defaults. Every section is checked, so a slip shows at the first stage."""
    if path is None or invocation.resilient_parsing:
        return path
    from cbctool.text import read_yaml

    if not path.exists() or path.is_dir():
        raise InputError(f"the configuration {path} is not a file; check the path")
    if not (document := read_yaml(path)):
        raise InputError(f"the configuration {path} is empty; write a section a command in it, or leave out --config")
    commands, sections = invocation.find_root().command.commands, {}  # type: ignore[attr-defined]
    for name, values in document.items():
        if (command := name.replace("_", "-")) not in commands:
            raise UsageError(
                f"{path}: '{name}' is not a command, and each section is one; {suggestion(name, commands)}"
            )
        sections[command] = _section(invocation, commands[command], values, f"{path}: the section {name}")
    own = str(invocation.info_name)
    defaults: dict[str, Any] = {}
    for other, group in INHERITED.get(own, {}).items():
        names = {item.name for item in fields(group)}
        defaults |= {name: value for name, value in sections.get(other, {}).items() if name in names}
    invocation.default_map = defaults | sections.get(own, {})
    return path
