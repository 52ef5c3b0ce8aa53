"""An option is one dataclass field.

Its name, type, default, help and range are written once; `--help`, the manual pages, configuration files and the
checks of Python calls all come from it.
"""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, InitVar, dataclass, field, fields, replace
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeVar, Union, get_args, get_origin, get_type_hints

from cbctool.errors import UsageError, suggestion

Group = TypeVar("Group", bound="Options")
ACCEPTED: dict[type, tuple[Any, str]] = {
    bool: (bool, "True or False"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
    Path: (str | os.PathLike, "a path"),
}
"""For each type of option, the Python values that it takes and what messages call them."""


def option(default: Any, help: str, low: float = -math.inf, high: float = math.inf, metavar: str | None = None) -> Any:
    """A field with its help, and for a number its closed range."""
    metadata = {"help": help, "low": low, "high": high, "metavar": metavar}
    if default == []:
        return field(default_factory=list, metadata=metadata)
    return field(default=default, metadata=metadata)


def flag(name: str) -> str:
    """A field's name on the command line."""
    return f"--{name.replace('_', '-')}"


def require_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    """Refuse a value that is none of the choices."""
    if value not in (known := list(choices)):
        raise UsageError(f"{flag(name)} cannot be '{value}'; {suggestion(str(value), known)}")


def checked(name: str, value: Any, kind: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """The value of an option of this type and range, with numpy's numbers as Python's and one item as a list."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if value is None and NoneType in arguments else checked(name, value, arguments[0], low, high)
    if origin is list:
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return [checked(name, item, arguments[0], low, high) for item in items]
    if origin is Literal:
        require_choice(name, value, arguments)
        return value
    accepted, description = ACCEPTED[kind]
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise UsageError(f"{flag(name)} must be {description}, not {value!r}")
    if kind not in (int, float):
        return value
    if not (low <= value <= high and math.isfinite(value)):
        limits = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise UsageError(f"{flag(name)} must be {limits}, not {value}")
    return kind(value)


@dataclass(frozen=True)
class Options:
    """A group of options that checks its values."""

    _: KW_ONLY
    typed: InitVar[frozenset[str] | None] = None
    """The fields that were typed on a command line, as opposed to those that a configuration file set."""

    def __post_init__(self, typed: frozenset[str] | None) -> None:
        vars(self)["typed"] = typed
        kinds = get_type_hints(type(self))
        for item in fields(self):
            value, limits = getattr(self, item.name), (item.metadata["low"], item.metadata["high"])
            vars(self)[item.name] = checked(item.name, value, kinds[item.name], *limits)
        self.check()

    def check(self) -> None:
        """Refuse values that do not go together."""

    def given(self, name: str) -> bool:
        """Whether the user asked for a field: by typing it or, in Python, by changing its default."""
        if (typed := vars(self)["typed"]) is not None:
            return name in typed
        (item,) = (item for item in fields(self) if item.name == name)
        default = item.default_factory() if callable(item.default_factory) else item.default
        return bool(getattr(self, name) != default)

    def refuse(self, *names: str, needs: str) -> None:
        """Refuse those of the named fields, or of all, that were given although they would have no effect."""
        for name in names or [item.name for item in fields(self)]:
            if self.given(name):
                shown = flag(f"no_{name}" if getattr(self, name) is False else name)
                raise UsageError(f"{shown} only applies {needs}")

    def part(self, kind: type[Group]) -> Group:
        """The fields that this group has from one of its base classes."""
        values = {item.name: getattr(self, item.name) for item in fields(kind)}
        return kind(**values, typed=vars(self)["typed"])

    def over(self, recorded: Mapping[str, Any]) -> Self:
        """With the `recorded` values in the fields that were not given. A record holds no paths to take."""
        given = frozenset(item.name for item in fields(self) if self.given(item.name))
        open_fields = {item.name for item in fields(self) if item.type != Path | None} - given
        return replace(self, **{name: recorded[name] for name in open_fields & recorded.keys()}, typed=given)

    def arguments(self, *names: str) -> list[str]:
        """Those of the named fields, or of all, that differ from their defaults, as a command line has them."""
        usual, words = type(self)(), []
        for name in names or [item.name for item in fields(self)]:
            if (value := getattr(self, name)) == getattr(usual, name):
                continue
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            else:
                words += [
                    word for one in (value if isinstance(value, list) else [value]) for word in (flag(name), str(one))
                ]
        return words

    def paths(self) -> list[Path]:
        """The files and folders that it names."""
        return [value for item in fields(self) if item.type == Path | None and (value := getattr(self, item.name))]

    def record(self) -> dict[str, Any]:
        """The values for an artifact's metadata, which holds no paths."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        paths = [item.name for item in fields(self) if item.type == Path | None and values[item.name]]
        return values | {name: Path(values[name]).absolute().name for name in paths}
