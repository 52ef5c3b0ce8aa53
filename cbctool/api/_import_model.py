"""import."""

from dataclasses import replace

from cbctool.importing import import_weights
from cbctool.runtime.files import (
    StrPath,
    check_output,
    replacing,
)
from cbctool.runtime.progress import log
from cbctool.store.model import write_model
from cbctool.store.provenance import step


def import_model(source: StrPath, output: StrPath, *, classes: StrPath | None = None) -> None:
    """Write a model for graphs from another tool's checkpoint, or from the head of a timm model of that name.

    `classes` is a file with a class name a line, or "imagenet".
    """
    check_output(output, [source, classes])
    model = import_weights(source, classes)
    log.info(f"{model.settings['tool']}: {len(model.classes)} classes, {model.reliance.shape[1]} parts")
    with replacing(output) as path:
        write_model(path, replace(model, made_by=[step("import")]))
