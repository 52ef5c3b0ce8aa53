"""WordNet 3.0's nouns, from the table that `python -m cbctool.graph.wordnet.build` makes."""

import gzip
import re
from functools import cache, cached_property
from importlib.resources import files

TABLE = "nouns.tsv.gz"


def word_key(word: str) -> str:
    """A word as WordNet's index spells it."""
    return word.strip().lower().replace(" ", "_")


class WordNet:
    """Noun synsets by wnid. A row holds the parents, each lemma with its sense number, and a flag for ImageNet-1k."""

    def __init__(self, table: str) -> None:
        self.rows = {line[:9]: line[10:] for line in table.splitlines()}

    def __contains__(self, wnid: str) -> bool:
        return wnid in self.rows

    def parents(self, wnid: str) -> list[str]:
        """Hypernyms, those of instances included."""
        return self.rows[wnid].split("\t")[0].split()

    def ancestors(self, wnid: str) -> set[str]:
        """All that it is a kind of, and itself."""
        return {wnid}.union(*map(self.ancestors, self.parents(wnid)))

    def _senses_of(self, wnid: str) -> list[list[str]]:
        return [entry.split("%") for entry in self.rows[wnid].split("\t")[1].split()]

    def lemmas(self, wnid: str) -> list[str]:
        """The synset's words, the usual one first."""
        return [lemma.replace("_", " ") for lemma, _ in self._senses_of(wnid)]

    def synset(self, wnid: str) -> str:
        """The name that nltk gives it, such as leopard.n.02."""
        lemma, number = self._senses_of(wnid)[0]
        return f"{lemma.lower()}.n.{int(number):02}"

    @cached_property
    def senses(self) -> dict[str, dict[int, str]]:
        """Word -> sense number -> wnid."""
        senses: dict[str, dict[int, str]] = {}
        for wnid in self.rows:
            for lemma, number in self._senses_of(wnid):
                senses.setdefault(lemma.lower(), {})[int(number)] = wnid
        return senses

    @cached_property
    def imagenet(self) -> list[str]:
        """The wnids of ImageNet-1k, in the order of its class numbers."""
        return sorted(wnid for wnid, row in self.rows.items() if row.endswith("\t1"))

    def exact(self, name: str) -> str | None:
        """The wnid that a wnid or a synset's name stands for."""
        if match := re.fullmatch(r"(.+)\.n\.(\d+)", name):
            return self.senses.get(word_key(match[1]), {}).get(int(match[2]))
        return name if name in self else None


@cache
def wordnet() -> WordNet:
    """The shipped table."""
    return WordNet(gzip.decompress((files(__name__) / TABLE).read_bytes()).decode())
