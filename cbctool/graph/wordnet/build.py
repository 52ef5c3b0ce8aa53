"""Rebuild the noun table: `python -m cbctool.graph.wordnet.build /usr/share/wordnet`.

The argument is a WordNet 3.0 `dict` folder, such as Debian's wordnet-base and wordnet-sense-index install.
Needs nltk, which the `dev` extra brings.
"""

import gzip
import shutil
import sys
import warnings
from pathlib import Path

import nltk
from nltk.corpus.reader.wordnet import Synset, WordNetCorpusReader
from timm.data import ImageNetInfo

from cbctool.graph.wordnet import TABLE
from cbctool.runtime.files import scratch

LEXICOGRAPHER_FILES = 45


class Reader(WordNetCorpusReader):
    """nltk's reader without its mapping to a downloaded WordNet."""

    def map_wn(self, version: str = "wordnet") -> None:
        return None


def wnid(synset: Synset) -> str:
    """ImageNet's id of a synset."""
    return f"n{synset.offset():08}"


def table(dictionary: Path) -> str:
    """One row a noun synset."""
    imagenet = set(ImageNetInfo().label_names())
    with scratch() as folder, warnings.catch_warnings(action="ignore"):
        for path in filter(Path.is_file, dictionary.iterdir()):
            shutil.copy(path, folder)
        # Debian lacks this list of topics. nltk insists on one, but the table does not use its names.
        (folder / "lexnames").write_text("".join(f"{i:02}\ttopic{i}\t0\n" for i in range(LEXICOGRAPHER_FILES)))
        nltk.data.path.append(str(folder))
        reader = Reader(str(folder), None)
        if reader.get_version() != "3.0":
            sys.exit("ImageNet's ids are offsets in WordNet 3.0, which this is not")
        rows = []
        for synset in reader.all_synsets("n"):
            parents = sorted(map(wnid, synset.hypernyms() + synset.instance_hypernyms()))
            lemmas = [
                f"{name}%{reader.synsets(name, 'n', check_exceptions=False).index(synset) + 1}"
                for name in synset.lemma_names()
            ]
            rows.append(f"{wnid(synset)}\t{' '.join(parents)}\t{' '.join(lemmas)}\t{int(wnid(synset) in imagenet)}\n")
    return "".join(sorted(rows))


if __name__ == "__main__":
    Path(__file__).with_name(TABLE).write_bytes(gzip.compress(table(Path(sys.argv[1])).encode(), mtime=0))
