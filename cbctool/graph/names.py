"""Class names: how they are shown, and which synsets they stand for."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Sequence

from cbctool.errors import InputError, listing
from cbctool.graph.wordnet import word_key, wordnet
from cbctool.runtime.files import StrPath
from cbctool.runtime.progress import log
from cbctool.store.index import class_key
from cbctool.text import printable, read_pairs

SURELY_IMAGENET = 100  # classes, all named as ImageNet's are
KIN, CLEARLY_CLOSER = 7, 3  # common ancestors; any two animals have seven
SYNSET_HEADERS = ({"class", "label", "name"}, {"synset", "wnid", "wordnet"})


class Unresolved(InputError):
    """Names that could mean several synsets, or none. The lines after the first are a mapping to edit."""

    several_lines = True


def class_wnids(classes: Sequence[str]) -> list[str | None]:
    """The wnid of each class that is named by one."""
    return [name if re.fullmatch(r"n\d{8}", name) and name in wordnet() else None for name in classes]


def readable(classes: Sequence[str]) -> list[str]:
    """Unique names to show. A wnid becomes its first word; ImageNet's two cranes keep their wnids beside that."""
    names = [wordnet().lemmas(wnid)[0] if wnid else printable(n) for n, wnid in zip(classes, class_wnids(classes))]
    counts = Counter(names)
    return [
        name if counts[name] == 1 or name == own else f"{name} ({printable(own)})" for name, own in zip(names, classes)
    ]


def read_synsets(path: StrPath | None) -> dict[str, str]:
    """A user's map from class names to wnids."""
    mapping: dict[str, str] = {}
    for name, value in read_pairs(path, SYNSET_HEADERS) if path else ():
        if (wnid := wordnet().exact(value)) is None:
            raise InputError(
                f"{path}: '{value}' for '{name}' is not a WordNet 3.0 noun; write it like leopard.n.02 or n02128385"
            )
        if mapping.setdefault(class_key(name), wnid) != wnid:
            raise InputError(f"{path} gives '{name}' two different synsets; keep one")
    return mapping


def _imagenet_senses(name: str) -> list[str]:
    """The ImageNet-1k classes called so, by their first word or by all their words. Case tells two cardigans apart."""
    net, name = wordnet(), name.replace("_", " ")
    senses = net.senses.get(word_key(name.split(",")[0]), {}).values()
    spellings = {w: (net.lemmas(w)[0], ", ".join(net.lemmas(w))) for w in senses if w in net.imagenet}
    exact = [wnid for wnid, names in spellings.items() if name in names]
    return exact or [wnid for wnid, names in spellings.items() if name.lower() in map(str.lower, names)]


def _kinship(wnid: str, others: set[str]) -> int:
    """How many ancestors a synset has in common with the nearest of others."""
    net = wordnet()
    return max((len(net.ancestors(wnid) & net.ancestors(other)) for other in others), default=0)


def _likely_imagenet(senses: dict[str, list[str]]) -> dict[str, list[str]]:
    """Among a few classes, a name keeps all its senses if its usual one is closer kin to another than ImageNet's."""
    if len(senses) >= SURELY_IMAGENET:
        return senses
    checked = {}
    for name, wnids in senses.items():
        others = {wnid for other, own in senses.items() if other != name for wnid in own}
        every = _all_senses(name.split(",")[0])
        usual, imagenets = _kinship(every[0], others), _kinship(wnids[0], others)
        checked[name] = every if usual >= max(KIN, imagenets + CLEARLY_CLOSER) else wnids
    return checked


def _all_senses(name: str) -> list[str]:
    return [wnid for _, wnid in sorted(wordnet().senses.get(word_key(name), {}).items())]


def _check_keys(mapping: dict[str, str], used: set[str], unmapped: list[str]) -> None:
    """One file may serve several sets of classes, so only a key that is nearly the name of one is an error."""
    spare = [key for key in mapping if key not in used]
    spelt = {name.casefold(): name for name in unmapped}
    for key in spare:
        if close := difflib.get_close_matches(key.casefold(), spelt, 1, 0.75):
            raise InputError(f"--synsets names '{key}', which is no class; did you mean '{spelt[close[0]]}'?")
    if spare and unmapped:
        log.warning(f"--synsets names {listing(spare)}, which is no class, and not {listing(unmapped)}")


def resolve(classes: Sequence[tuple[str, str | None]], mapping: dict[str, str]) -> list[str]:
    """The wnid of each (name, wnid or None), never by guessing.

    Names count as ImageNet's only when all the undecided ones are: a `mouse` beside an `aardvark` is not the device.
    """
    net = wordnet()
    known = [
        mapping.get(class_key(name)) or mapping.get(wnid or "") or net.exact(wnid or name) for name, wnid in classes
    ]
    names = [name for (name, _), wnid in zip(classes, known) if wnid is None]
    keys = [{class_key(name), wnid or ""} for name, wnid in classes]
    _check_keys(
        mapping, set().union(*keys), [name for (name, _), own in zip(classes, keys) if not own & mapping.keys()]
    )
    senses = {name: _imagenet_senses(name) for name in names}
    senses = _likely_imagenet(senses) if all(senses.values()) else {name: _all_senses(name) for name in names}
    if unclear := {name: wnids for name, wnids in senses.items() if len(wnids) != 1}:
        raise Unresolved(
            _template(unclear, {name: wnid for (name, _), wnid in zip(classes, known) if wnid and mapping})
        )
    return [wnid or senses[name][0] for (name, _), wnid in zip(classes, known)]


def _template(unclear: dict[str, list[str]], settled: dict[str, str]) -> str:
    net = wordnet()
    lines = [
        f"{len(unclear)} class names are ambiguous or unknown in WordNet; save the lines below as synsets.yaml, "
        "keep one sense of each name by removing its #, and pass --synsets synsets.yaml"
    ]
    lines += [f"{json.dumps(name, ensure_ascii=False)}: {net.synset(wnid)}" for name, wnid in settled.items()]
    for name, wnids in unclear.items():
        key = json.dumps(name, ensure_ascii=False)
        for wnid in wnids:
            kinds = ", ".join(net.lemmas(parent)[0] for parent in net.parents(wnid))
            lines.append(f"#{key}: {net.synset(wnid)}  # {', '.join(net.lemmas(wnid))}; a kind of {kinds}")
        lines += [] if wnids else [f"#{key}:  # not in WordNet: name the nearest synset"]
    return "\n".join(lines)
