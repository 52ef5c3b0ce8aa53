"""combine."""

from dataclasses import replace

from cbctool.errors import InputError
from cbctool.option_groups.base import checked
from cbctool.runtime.files import StrPath, check_output, replacing
from cbctool.store.index import same_classes
from cbctool.store.model import GATE, read_model, write_model
from cbctool.store.provenance import step


def combine(deep: StrPath, compnet: StrPath, output: StrPath, *, gate: float = 0.6) -> None:
    """Write a model that gives `deep`'s answer unless its confidence is below `gate`, and then `compnet`'s."""
    gate = checked("gate", gate, float, 0, 1)
    check_output(output, [deep, compnet])
    first, second = read_model(deep), read_model(compnet)
    if first.spec is None or second.head != "compnet":
        raise InputError(
            f"cannot combine a {first.head} model with a {second.head} one; "
            "name a model from train first, and a CompNet second"
        )
    model = replace(
        second.of_classes(same_classes(first.classes, second.classes)),
        head=GATE,
        classes=first.classes,
        images=first.images,
        settings={"gate": gate},
        importance=second.importance,
        made_by=[step("combine", gate=gate)],
        members=[first, second],
    )
    model.add_photos(first, second)
    with replacing(output) as path:
        write_model(path, model)
