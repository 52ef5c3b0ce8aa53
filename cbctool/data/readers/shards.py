"""Large sets as they are served: WebDataset's tar files and Hugging Face's Parquet files. Each is a table."""

import json
import os
import re
import tarfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from cbctool.data.photo import Photo
from cbctool.data.readers.columns import position_of
from cbctool.data.readers.doubts import column_option
from cbctool.data.readers.rows import cell_of, named_like_a_photo, tabled
from cbctool.data.readers.splits import split_in
from cbctool.data.readers.table import Table, photos_of
from cbctool.data.readers.tree import File, composed, is_clutter, is_photo, walk
from cbctool.errors import InputError, cause, listing
from cbctool.runtime.archives import ENDING, Parquet, archive, ending_of, is_archive
from cbctool.runtime.progress import track
from cbctool.text import read_text

LOOKED_AT = 16
NUMBERED = re.compile(r"(.*[-_.])?\d+")
Record = dict[str, str]
"""One photo's cells by their headings. That of its name is empty."""


def _key_and_field(name: str) -> tuple[str, str]:
    """WebDataset parts a name at the first dot after its last slash."""
    folder, slash, own = name.rpartition("/")
    key, _, field = own.partition(".")
    return folder + slash + key, field


def is_shard(path: str) -> bool:
    """A Parquet file is one. So is a tar file that starts with photos and their `.cls`, or is numbered and flat."""
    if not is_archive(path) or ending_of(path) == "zip":
        return False
    if ending_of(path) == "parquet":
        return True
    with archive(path).guard(), tarfile.open(path, "r|*") as tar:
        names = [os.path.normpath(entry.name) for entry in islice(tar, LOOKED_AT) if entry.isfile()]
    is_numbered = NUMBERED.fullmatch(ENDING.sub("", os.path.basename(path)))
    return any(name.endswith(".cls") for name in names) or bool(is_numbered and not any(map(os.path.dirname, names)))


def packed_in(folder: Path) -> list[File]:
    """The archives of a folder that has no photos beside them, or only a few small ones, such as a preview."""
    packed, photos = [], []
    for file in walk(folder) if folder.is_dir() else ():
        if is_archive(file.path):
            packed.append(file)
        elif is_photo(file):
            photos.append(file)
        if len(photos) > LOOKED_AT:
            return []
    loose, in_archives = (
        sum(os.path.getsize(file.path) for file in files if os.path.isfile(file.path)) for files in (photos, packed)
    )
    return packed if 10 * loose < in_archives else []


def shards_in(folder: Path) -> list[File]:
    """Those of `packed_in` that are shards, which must then be all."""
    packed = packed_in(folder)
    found = [file for file in packed if is_shard(file.path)]
    if found and (others := [file for file in packed if file not in found]):
        raise InputError(f"{folder} holds two sets, {found[0].name} and {others[0].name}; name the one to read")
    return found


def split_of(file: File) -> str:
    """The one that a shard's name speaks of, or else its nearest folder's."""
    return next(filter(None, map(split_in, reversed(ENDING.sub("", file.name).split("/")))), "")


def _image_field(source: str, fields: Sequence[str], named: Mapping[str, str]) -> str:
    at = position_of(named.get("path", ""), list(fields), 0)
    if at is None and (len(fields) > 1 or named.get("path")):
        options = (column_option("path", name) for name in fields)
        raise InputError(f"{source} has images under {listing(fields)}; pass {' or '.join(options)}")
    return fields[at or 0]


def _sample(path: str, members: dict[str, str]) -> Record:
    """The cells of a sample's `.cls` and `.json`."""
    record = {}
    try:
        if "json" in members and isinstance(document := json.loads(read_text(f"{path}/{members['json']}")), dict):
            record = {key: cell_of(value) for key, value in document.items()}
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}/{members['json']} is not valid JSON ({cause(error)}); make the shard again"
        ) from error
    return record | ({"cls": read_text(f"{path}/{members['cls']}").strip()} if "cls" in members else {})


def _tar_records(file: File, named: Mapping[str, str]) -> list[Record]:
    samples: dict[str, dict[str, str]] = defaultdict(dict)
    for name in archive(file.path).members:
        if not is_clutter(name):
            key, field = _key_and_field(name)
            samples[key][field] = name
    records = []
    for members in samples.values():
        if images := [field for field in members if named_like_a_photo(f"_.{field}")]:
            records.append(_sample(file.path, members) | {"": members[_image_field(file.path, images, named)]})
    return records


def _class_names(feature: Any) -> list[str] | None:
    """Of one of Hugging Face's features, if it is a `ClassLabel` or a list of them."""
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return None
    return feature.get("names") if feature.get("_type") == "ClassLabel" else _class_names(feature.get("feature"))


def _named(value: Any, names: list[str] | None) -> Any:
    """A label of -1 is none."""
    if names is None or value is None:
        return value
    if isinstance(value, list):
        return [_named(one, names) for one in value]
    return names[value] if 0 <= value < len(names) else None


def _parquet_records(file: File, named: Mapping[str, str]) -> list[Record]:
    """The images' own bytes are not read."""
    from pyarrow import types

    def holds_bytes(kind: Any) -> bool:
        if types.is_struct(kind):
            return kind.get_field_index("bytes") >= 0
        return bool(types.is_binary(kind) or types.is_large_binary(kind))

    source = archive(file.path)
    assert isinstance(source, Parquet)
    with source.opened() as opened:
        schema = opened.schema_arrow
        if not (images := [field.name for field in schema if holds_bytes(field.type)]):
            raise InputError(f"{file.path} has no column of images; if it lists files, save it as CSV and name that")
        image = _image_field(file.path, images, named)
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        classes = {name: _class_names(features.get(name)) for name in schema.names}
        plain = [
            one.name
            for one in schema
            if one.name not in images and (classes[one.name] or not types.is_nested(one.type))
        ]
        rows = opened.read([*plain, f"{image}.path"]).to_pylist() or [{}] * opened.metadata.num_rows
    records = []
    for number, row in enumerate(rows):
        own_name = os.path.basename(((row.get(image) or {}).get("path") or "").replace("\\", "/"))
        cells = {name: cell_of(_named(row[name], classes[name])) for name in plain}
        records.append(cells | {"": f"{image}/{number}/{own_name}".rstrip("/")})
    return records


def read(source: str, files: Sequence[File], named: Mapping[str, str], has_splits: bool) -> list[Photo]:
    """The photos of some shards, in their stored order. With `has_splits`, a shard's name says its split."""
    found: dict[str, tuple[File, str]] = {}
    records: list[Record] = []
    for file in track(files, "Listing shards", len(files)):
        for record in (_parquet_records if ending_of(file.path) == "parquet" else _tar_records)(file, named):
            name = f"{file.name}/{composed(record[''])}"
            found[name] = File(f"{file.path}/{record['']}", name), split_of(file) if has_splits else ""
            records.append({"": ""} | record | {"": name})
    if not records:
        return []
    headings, rows = tabled(list(enumerate(records, 1)))
    others = {role: name for role, name in named.items() if role != "path"}
    table = Table(
        source, ["photo", *headings[1:]], rows, 0, lambda name: found[name][0] if name in found else None, others
    )
    return [replace(photo, split=photo.split or found[photo.name][1]) for photo in photos_of(table, others)]
