"""Which photo an annotation means by a name."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path

from cbctool.data.readers.splits import USUAL, split_in
from cbctool.data.readers.tree import File, Tree, composed
from cbctool.errors import InputError, listing
from cbctool.runtime.progress import log


def in_common(first: list[str], second: list[str]) -> int:
    """How many of their first items are the same."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second)))


def _marks(folders: Iterable[str]) -> set[str]:
    """`valid`, `val2017` and `val_labels` all say `val`. Any other folder says its name."""
    return {split_in(folder) or folder for folder in folders}


class Finder:
    """The photos of a tree by name."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.annotation_folders: set[Path] = set()
        """Those that `pairs` has found to hold a file a photo."""
        self._by_mark = cache(self._index_by_mark)

    @cached_property
    def _by_name(self) -> dict[str, list[File]]:
        """With the ending, and without."""
        named = defaultdict(list)
        for photo in self.tree.photos:
            for key in {photo.name.rpartition("/")[2], photo.stem}:
                named[key].append(photo)
        return dict(named)

    @cached_property
    def _known_marks(self) -> set[str]:
        return _marks({folder for photo in self.tree.photos for folder in photo.folders})

    def _index_by_mark(self, name: str) -> dict[str, list[File]]:
        """For a name that many folders have, so that the search need not go through them all."""
        marked = defaultdict(list)
        for photo in self._by_name[name]:
            for mark in _marks(photo.folders):
                marked[mark].append(photo)
        return marked

    def beside_a_photo(self, file: File) -> bool:
        """Whether a file has the stem of a photo, as one photo's annotation does."""
        return file.stem in self._by_name

    def _candidates(self, name: str, folders: list[str], source: File) -> list[File]:
        """Those in the folders that the name ends with or, if it has none that exist, in the annotation's own."""
        known = self._known_marks
        given = _marks(takewhile(lambda folder: _marks([folder]) <= known, reversed(folders)))
        required = given or _marks(source.folders) & known
        found = self._by_name.get(name, [])
        if required and len(found) > 1:
            found = min((self._by_mark(name).get(mark, []) for mark in required), key=len)
        own_splits = set() if given else (_marks(source.folders) | _marks([source.stem]) & known).intersection(USUAL)

        def fits(photo: File) -> bool:
            marks = _marks(photo.folders)
            return required <= marks and (not own_splits or marks.isdisjoint(USUAL) or not marks.isdisjoint(own_splits))

        return list(filter(fits, found)) if required or own_splits else found

    def find(self, reference: str, source: File) -> File | None:
        """The photo that an annotation names, with or without its folders and ending, if it is in the tree.

        It is never one of another split or sequence that only has the same name. Of several that are left, it is the
        one whose path ends most like the name, and then the one whose folders have most in common with the
        annotation's own path.
        """
        *folders, name = composed(reference).replace("\\", "/").split("/")
        found = self._candidates(name, folders, source) if name in self._by_name else []
        if len(found) < 2:
            return next(iter(found), None)
        near = {*source.folders, source.stem, *source.stem.split("_"), split_in(source.stem)}

        def closeness(photo: File) -> tuple[int, int, int, bool]:
            ending, start = in_common(photo.folders[::-1], folders[::-1]), in_common(photo.folders, source.folders)
            return ending, start, len(near.intersection(photo.folders)), photo.folders == source.folders

        best, second, *_ = sorted(found, key=closeness, reverse=True)
        if closeness(best) == closeness(second):
            raise InputError(
                f"{source.path} names '{reference}', which could be {best.name} or {second.name}; "
                "give its path with the folders and the ending"
            )
        return best

    def pairs(self, named: dict[File, str]) -> dict[File, File]:
        """The photo of each of some files that annotate one each. Files whose photo is gone are named and left out.

        It has the file's stem or else the name that the file gives, which tools leave stale: so it must have no file
        of its own.
        """
        paired = {file: self.find(file.stem, file._replace(name=_unnamed(file))) for file in named}
        taken = set(paired.values())
        for file, name in named.items():
            if not paired[file] and (photo := self.find(name, file._replace(name=_unnamed(file)))) not in taken:
                paired[file] = photo
        if orphans := [file.name for file, photo in paired.items() if not photo]:
            log.warning(f"{self.tree.root}: leaving out {listing(orphans, 3)}, whose photo is not there")
        self.annotation_folders |= {Path(file.path).parent for file in named}
        return {file: photo for file, photo in paired.items() if photo}


def _unnamed(file: File) -> str:
    """The stem of one photo's annotation is that photo's, and says nothing of a split."""
    return f"{file.name.rpartition('/')[0]}/_".lstrip("/")
