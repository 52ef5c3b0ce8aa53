"""occlude."""

from typing import Any

import numpy as np

from cbctool.data.choosing import TESTING
from cbctool.data.images import require_readable
from cbctool.data.inputs import Paths, as_list, open_images
from cbctool.data.occluders import load_cutouts, texture_source
from cbctool.data.occlusion import chosen_conditions, occluded_batches
from cbctool.errors import InputError
from cbctool.options import OcclusionOptions, Reading
from cbctool.runtime.files import StrPath, check_output, replacing
from cbctool.runtime.progress import log, track
from cbctool.store.collection import write_collection
from cbctool.store.provenance import step


def occlude(
    images: Paths, output: StrPath, *, options: OcclusionOptions = OcclusionOptions(), reading: Reading = Reading()
) -> None:
    """Write an images artifact with every image under every chosen condition, and the masks of what was hidden."""
    check_output(output, [*as_list(images), options.occluders, options.textures])
    conditions = chosen_conditions(options)
    data = open_images(images, reading, "occlude", TESTING)
    check_output(output, data.files())
    if any(data.index.conditions):
        raise InputError(f"{data.label} already has occlusion conditions; give the clean images")
    data.inspect()
    extra = Reading(skip_bad=reading.skip_bad)
    textures = open_images(options.textures, extra, "--textures") if options.textures else None
    cutouts, sources = [], [textures] if textures else []
    if options.occluders and any(condition.endswith("-object") for condition in conditions):
        source = open_images(options.occluders, extra, "--occluders")
        sources.append(source)
        cutouts = load_cutouts(source, data.index.classes, options.size, np.random.default_rng(options.seed))
    elif not options.kind and not options.occluders:
        log.info("no --occluders, so the object conditions are left out")
    batches = occluded_batches(data, conditions, options, texture_source(textures, options.size), cutouts)
    meta: dict[str, Any] = {
        "name": data.name,
        "made_by": [
            *data.made_by,
            step("occlude", options, reading) | {"occluded_by": [one.portable_identity() for one in sources]},
        ],
        "skipped": data.skipped,
    }
    meta |= {"value_range": data.value_range} if data.value_range else {}
    with replacing(output) as path:
        shown = track(require_readable(batches, data.label), "Occluding", len(data))
        write_collection(path, shown, len(data) * len(conditions), None, meta)
