"""Files that people take for data sets and that cbctool does not read, each with the way to one that it does."""

import os
import tarfile
import zipfile
from collections.abc import Iterable

from cbctool.errors import InputError
from cbctool.runtime.files import StrPath

REMEDIES = {
    (".7z", ".rar", ".xz", ".bz2", ".zst", ".gz"): "unpack it, or pack it again as zip or tar",
    (".mp4", ".mov", ".avi", ".mkv", ".webm"): "save its frames under CLASS/CLIP/, and pass --folders class/group",
    (".xlsx", ".xls", ".ods"): "save it as 'CSV UTF-8'",
    (".arrow",): "save the set with its method to_parquet",
    (
        ".tfrecord",
        ".tfrec",
        ".npz",
        ".npy",
        ".mat",
        ".pkl",
        ".dcm",
        ".nii",
    ): "save its images as PNG, in a folder a class",
}


def refuse_unread(paths: Iterable[StrPath]) -> None:
    """The first that has such an ending."""
    for path in paths:
        for endings, remedy in REMEDIES.items():
            if os.fspath(path).lower().endswith(endings):
                raise InputError(f"cbctool does not read {path}; {remedy}")


def refuse_unnamed_archive(path: StrPath) -> None:
    """Its members need a path, so it cannot come through a pipe."""
    if zipfile.is_zipfile(path) or tarfile.is_tarfile(path):
        raise InputError(f"{path} is an archive; name it as a file that ends in .zip, .tar or .tgz")
