"""The heads that can be trained and loaded, by name. Needs no torch until one is used."""

import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from cbctool.errors import InputError, UsageError, listing
from cbctool.heads.cbc.options import CbcOptions
from cbctool.heads.compnet.options import CompNetLossOptions, ConceptOptions, EmOptions
from cbctool.option_groups.base import Options

if TYPE_CHECKING:
    from cbctool.heads.base import Head

RESERVED = ("concepts", "gate", "imported")


@dataclass(frozen=True)
class HeadEntry:
    """A head's class and its options; see `register_head`."""

    head: "type[Head] | str"
    options: Mapping[str, type[Options]]
    loss_options: tuple[type[Options], ...]
    continues: str | None

    def load(self) -> "type[Head]":
        """The class."""
        return pkgutil.resolve_name(self.head) if isinstance(self.head, str) else self.head


HEADS: dict[str, HeadEntry] = {}


def register_head(
    name: str,
    head: "type[Head] | str",
    options: Mapping[str, type[Options]] | None = None,
    *,
    loss_options: Iterable[type[Options]] = (),
    continues: str | None = None,
) -> None:
    """Make a head known to `train` and to everything that applies a model.

    `head` is the class, or "module:Class" to put off its import. `options` has its groups of options, each under
    the keyword by which `api.train` takes it. If the head's training continues a model from another command,
    `continues` names that command; `options` then apply only with --fresh, and `loss_options` always.
    """
    if name in RESERVED:
        raise ValueError(f"'{name}' is a kind of artifact; choose another name for the head")
    HEADS[name] = HeadEntry(head, dict(options or {}), tuple(loss_options), continues)


def find_head(name: str) -> HeadEntry:
    """The entry for the head that a model names."""
    if name not in HEADS:
        raise InputError(
            f"the model has a '{name}' head, which is none of {listing(HEADS)}; call register_head before loading it"
        )
    return HEADS[name]


def keyword_groups() -> dict[str, type[Options]]:
    """The groups that `api.train` takes by keyword, of all heads."""
    return {keyword: kind for entry in HEADS.values() for keyword, kind in entry.options.items()}


def options_for(name: str, groups: Iterable[Options], anew: bool) -> list[Options]:
    """One of each group that a head reads: from `groups`, else with its defaults. Refuses what it would not read."""
    entry, groups = HEADS[name], list(groups)
    read = [*(entry.options.values() if anew else ()), *entry.loss_options]
    for owner, other in HEADS.items():
        for kind in (*other.options.values(), *other.loss_options):
            fresh = " --fresh" if other.continues and kind not in other.loss_options else ""
            for group in groups:
                if isinstance(group, kind) and kind not in read:
                    group.refuse(*(item.name for item in fields(kind)), needs=f"with --head {owner}{fresh}")
    return [next((group.part(kind) for group in groups if isinstance(group, kind)), kind()) for kind in read]


def check_keywords(groups: Mapping[str, Options]) -> None:
    """Refuse a keyword that no head has, or a group under another's keyword."""
    known = keyword_groups()
    for keyword, group in groups.items():
        if keyword not in known:
            raise UsageError(f"train has no option group '{keyword}'; those of the heads are {listing(known)}")
        if not isinstance(group, known[keyword]):
            raise UsageError(f"{keyword}= takes {known[keyword].__name__}, not {type(group).__name__}")


register_head("cbc", "cbctool.heads.cbc.head:Cbc", {"cbc": CbcOptions})
register_head(
    "compnet",
    "cbctool.heads.compnet.head:CompNet",
    {"concepts": ConceptOptions, "em": EmOptions},
    loss_options=[CompNetLossOptions],
    continues="fit-em",
)
register_head("linear", "cbctool.heads.linear.head:Linear")
