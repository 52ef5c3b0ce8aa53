"""parts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from cbctool.data.choosing import FITTING
from cbctool.data.images import Selection, require_images
from cbctool.data.inputs import Paths, as_list
from cbctool.data.pairing import open_images_or_features
from cbctool.errors import InputError, UsageError
from cbctool.option_groups.base import checked, require_choice
from cbctool.option_groups.common import DEFAULT_THRESHOLD
from cbctool.options import Compute, Extraction, PlotFormat, Reading
from cbctool.runtime.files import StrPath, check_output, format_of, spare_artifact, write_bytes
from cbctool.runtime.progress import log
from cbctool.store.model import ModelRecord, read_model

if TYPE_CHECKING:
    from cbctool.views.part_cards import Card

PAGES = ("html", "htm")
PICTURES = (*PAGES, *get_args(PlotFormat))
MAX_IN_A_PAGE, MAX_IN_A_PICTURE = 500, 125
Row = dict[str, Any]


def _listed(model: ModelRecord, chosen: Sequence[int]) -> list[Row]:
    """Some parts or all, the most important first. A part's classes are its own, and then those that share it."""
    catalogue, importance = model.catalogue, model.importance.tolist() or [None] * len(model.catalogue.numbers)
    owners = model.parameters.get("objects.owners", np.zeros(0))
    owners = owners if len(owners) == len(catalogue.numbers) else model.reliance.argmax(0)

    def row(column: int) -> Row:
        number, reliance = catalogue.numbers[column], model.reliance[:, column]
        sharing = np.argsort(-reliance, kind="stable")[: np.sum(reliance > DEFAULT_THRESHOLD)]
        classes = [model.classes[label] for label in dict.fromkeys([owners[column], *sharing])]
        return {
            "part": number,
            "name": catalogue.names.get(number),
            "classes": classes,
            "importance": importance[column],
        }

    rows = map(row, catalogue.columns(chosen or catalogue.numbers))
    return sorted(rows, key=lambda row: (-(row["importance"] or 0), row["part"]))


def _write(output: StrPath, title: str, cards: "list[Card]", left_out: int) -> None:
    from cbctool.views import part_sheet, style

    if format_of(output) in PAGES:
        write_bytes(output, part_sheet.page(title, cards, left_out).encode())
    else:
        style.save(part_sheet.draw(title, cards, left_out), output)


def _most_drawn(output: StrPath) -> int:
    return MAX_IN_A_PAGE if format_of(output) in PAGES else MAX_IN_A_PICTURE


def _draw(
    rows: list[Row], data: Selection, model: StrPath, output: StrPath, extraction: Extraction, compute: Compute
) -> None:
    """Each part in photos of its own class, or in any if there is none of that."""
    from cbctool.explain.patches import ANY_CLASS, find_top_patches, model_labels
    from cbctool.model import load_models
    from cbctool.views.part_cards import part_cards

    images, (loaded,) = require_images(data, "a picture"), load_models([model], extraction, compute)
    member, drawn = loaded.classifier.members[-1], rows[: _most_drawn(output)]
    classes = member.record.classes
    present = set(model_labels(images, classes).tolist())
    owners = (classes.index(row["classes"][0]) for row in drawn)
    wanted = [(row["part"], label if label in present else ANY_CLASS) for row, label in zip(drawn, owners)]
    found = find_top_patches(member, loaded.backbone, images, wanted)
    _write(output, f"Parts of {loaded.name}", part_cards(member.record, wanted, images, found), len(rows) - len(drawn))


def _compared(
    rows: list[Row],
    names: Sequence[str],
    data: Selection,
    model: StrPath,
    output: StrPath | None,
    extraction: Extraction,
    reading: Reading,
    compute: Compute,
) -> list[Row]:
    """Those of the rows that are parts of either class, ranked by how well they tell the two apart."""
    from cbctool.explain.attributions import class_numbers
    from cbctool.explain.between import MAX_A_CLASS, tell_apart
    from cbctool.explain.patches import find_top_patches, model_labels, sample_of_classes
    from cbctool.graph.names import readable
    from cbctool.model import load_models
    from cbctool.training.workspace import workspace
    from cbctool.views.part_cards import pair_cards, side_by_side, without_repeats

    (loaded,) = load_models([model], extraction, compute)
    member = loaded.classifier.members[-1]
    record, by_number = member.record, {row["part"]: row for row in rows}
    first, second = pair = tuple(class_numbers(names, record.classes))
    if first == second:
        raise UsageError("--between takes two different classes")
    if lacking := [name for name, label in zip(names, pair) if label not in model_labels(data, record.classes)]:
        raise InputError(f"{data.label} has no image of the class {lacking[0]}; --between needs both classes")
    sample = data.select(sample_of_classes(data, record.classes, pair, MAX_A_CLASS))
    with workspace(extraction, reading, compute, loaded.device) as work:
        prepared = work.prepare_for(sample, record.specs()[0])
        labels, seen = model_labels(prepared.features, record.classes), record.made_from(prepared.index)
        ranked = tell_apart(member, work.dataset(prepared), labels, seen, (first, second))
        if not (ranked := [one for one in ranked if one.part in by_number]):
            raise InputError(f"none of these parts belongs to {names[0]} or {names[1]}; `cbctool parts` lists them")
        if output is not None:
            assert prepared.source
            distinct = without_repeats(ranked, (first, second))
            drawn = distinct[: _most_drawn(output)]
            wanted = [key for one in drawn for key in side_by_side(one, (first, second))]
            found = find_top_patches(member, loaded.backbone, prepared.source, wanted)
            title = "What tells {} from {}".format(*(readable(record.classes)[label] for label in pair))
            cards = pair_cards(record, drawn, (first, second), prepared.source, found)
            _write(output, title, cards, len(distinct) - len(drawn))
    return [by_number[one.part] | {"auc": one.auc, "gap": one.gap, "counterpart": one.counterpart} for one in ranked]


def parts(
    data: Paths | None,
    model: StrPath,
    output: StrPath | None = None,
    *,
    part: Sequence[int] = (),
    between: Sequence[str] | None = None,
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> list[Row]:
    """Return a model's parts, the most important first, or those whose numbers are in `part`.

    `between` names two classes, whose parts are then ranked by how well they tell the two apart in `data`. `output`
    is a page or picture that shows the parts in the photos of `data`. Otherwise `data` may be None.
    """
    chosen, names = checked("part", part, list[int], low=0), checked("between", between, list[str] | None)
    if names is not None and len(names) != 2:
        raise UsageError(f"--between takes two classes, not {len(names)}")
    if not data and (names or output is not None):
        raise UsageError("--between needs images or their features" if names else "a picture needs images; name them")
    if output is not None:
        require_choice("format", format_of(output), PICTURES)
        check_output(output, [*as_list(data or []), model, extraction.weights])
        spare_artifact(output)
    record = read_model(model)
    record = record.members[-1] if record.members else record
    rows = _listed(record, list(dict.fromkeys(chosen)))
    if record.head == "linear":
        log.info(
            "a linear head judges a picture as a whole, so these parts describe its classes and have no importances"
        )
    elif not len(record.importance):
        log.info("this model has no importances: they come from the folds of a CBC or a soft CompNet of today's kind")
    if not data or (names is None and output is None):
        return rows
    opened = open_images_or_features(data, reading, FITTING)
    if output is not None:
        check_output(output, require_images(opened, "a picture").files())
    if names:
        return _compared(rows, names, opened, model, output, extraction, reading, compute)
    assert output is not None
    _draw(rows, opened, model, output, extraction, compute)
    return rows
