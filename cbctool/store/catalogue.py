"""What people call a model's parts. A part keeps its number for good, whichever column of the arrays it is in."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from cbctool.errors import InputError


def part_title(number: int, name: str | None) -> str:
    """`17`, or `17 (red throat)`."""
    return f"{number} ({name})" if name else str(number)


@dataclass(frozen=True)
class Catalogue:
    """The numbers and names of a model's parts, and of those that were removed from it."""

    numbers: list[int] = field(default_factory=list)
    """Of each column."""
    names: dict[int, str] = field(default_factory=dict)
    removed: list[int] = field(default_factory=list)
    issued: int = 0
    """How many numbers have been given out. None is given twice."""

    @classmethod
    def of_new_parts(cls, amount: int) -> Self:
        """Parts that are numbered from 0."""
        return cls(list(range(amount)), issued=amount)

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Self:
        """From what `asdict` wrote as JSON, whose keys are text."""
        names = {int(number): str(name) for number, name in stored["names"].items()}
        return cls(list(map(int, stored["numbers"])), names, list(map(int, stored["removed"])), int(stored["issued"]))

    @cached_property
    def _column_of(self) -> dict[int, int]:
        return {number: column for column, number in enumerate(self.numbers)}

    def columns(self, numbers: Iterable[int]) -> list[int]:
        """Where the parts with these numbers are."""
        numbers = list(numbers)
        if missing := [number for number in numbers if number not in self._column_of]:
            fault = "has been removed" if missing[0] in self.removed else "is none of the model's"
            raise InputError(f"part {self.title(missing[0])} {fault}; `cbctool parts` lists those that it has")
        return [self._column_of[number] for number in numbers]

    def title(self, number: int) -> str:
        """A part's number, and its name if it has one."""
        return part_title(number, self.names.get(number))

    def named(self, names: Mapping[int, str]) -> Self:
        """With these names too. An empty one takes a part's name away."""
        self.columns(number for number in names if number not in self.removed)
        merged = self.names | {number: name.strip() for number, name in names.items()}
        return replace(self, names={number: name for number, name in merged.items() if name})

    def followed_by(self, columns: Sequence[int], removed: Sequence[int] = ()) -> Self:
        """That of a model whose parts were in these columns, or are new where that is -1.

        A part that takes the place of one of the `removed` is new too.
        """
        numbers, issued = [], self.issued
        for column in columns:
            is_new = column < 0 or self.numbers[column] in removed
            numbers.append(issued if is_new else self.numbers[column])
            issued += is_new
        remembered = {*numbers, *self.removed, *removed}
        names = {number: name for number, name in self.names.items() if number in remembered}
        return type(self)(numbers, names, [*self.removed, *removed], issued)
