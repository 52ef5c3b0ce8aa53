"""The sentences that open a report."""

from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from cbctool.data.conditions import CLEAN
from cbctool.graph.names import readable
from cbctool.store.model import GATE, ModelRecord
from cbctool.text import sentence
from cbctool.views.report.data import AuditedSample
from cbctool.views.report.wording import counted, joined, percent, some, under

Result = dict[str, Any]
"""A tally's summary."""
METHODS = {
    "cbc": "It is a CBC: it looks for small details, called parts, and weighs which of them each class should show.",
    "compnet": "It is a CompNet: it looks for small details, called parts, where each class usually has them, and "
    "discounts places that seem hidden.",
    "linear": "It is a linear classifier: it judges a photo as a whole. The parts shown here describe the classes, and "
    "not how it decides.",
}
MAX_MARKS = 3
SUSPICIONS = {
    "label": ("label that may be wrong", "labels that may be wrong"),
    "duplicate": ("copy of another photo", "copies of other photos"),
    "leak": ("group in two splits", "groups in two splits"),
    "unusual": ("unusual photo", "unusual photos"),
}


def _purpose(model: ModelRecord) -> Iterator[str]:
    classes = counted(len(model.classes), "class", "classes")
    yield f"This model sorts a photo into one of {classes}: {some(readable(model.classes), 5)}."
    if model.head == GATE:
        sure = percent(model.settings["gate"])
        yield f"It joins two models: the first answers if it is at least {sure} sure, and otherwise a CompNet does."
        yield "A CompNet looks for small details, called parts, and discounts places that seem hidden."
    elif model.head in METHODS:
        yield METHODS[model.head]


def _held_out_accuracy(model: ModelRecord) -> float | None:
    """In the epoch that training kept."""
    kept = model.made_by[-1].get("best_epoch") if model.made_by else None
    return next((row.get("validation_accuracy") for row in model.history if row.get("epoch", -1) == kept), None)


def _untested_quality(model: ModelRecord) -> Iterator[str]:
    yield "No test images were given (--test), so this page cannot say how well it does on new photos."
    if (accuracy := _held_out_accuracy(model)) is not None:
        guess = percent(1 / len(model.classes))
        yield f"On images held out during training it scored {percent(accuracy)}; guessing would score {guess}."


def _quality(model: ModelRecord, result: Result) -> Iterator[str]:
    """Of the unoccluded images, or else of the first condition."""
    rows, chance = result["conditions"], 1 / len(model.classes)
    row = next((row for row in rows if row["condition"] == CLEAN), rows[0])
    (low, high), balanced = row["interval"], row["balanced_accuracy"]
    images = f"{counted(row['n'], 'test image')} {under(row['condition'])}"
    yield f"It is right for {percent(row['accuracy'])} of the {images}; guessing would score {percent(chance)}."
    if result["seen_in_training"]:
        yield "It was trained on photos that are in the test, so the results may flatter it."
    else:
        yield f"On many more such images it would probably score between {percent(low)} and {percent(high)}."
    if balanced is not None and abs(balanced - row["accuracy"]) >= 0.01:
        yield f"If every class counts equally, it scores {percent(balanced)}."
    if low <= chance or (balanced is not None and balanced <= chance):
        yield "These images do not show that it is better than guessing."
    if len(rows) > 1:
        mean = percent(result["mean_accuracy"])
        yield f"The test has {len(rows)} groups of images, called conditions, and its mean over them is {mean}."


def _failures(model: ModelRecord, result: Result) -> Iterator[str]:
    if not result["confusion"]:
        yield "It made no mistake on the test images of its classes."
        return
    rows, shares = result["conditions"], result["per_class"]
    names = dict(zip(model.classes, readable(model.classes)))
    if len({row["accuracy"] for row in rows}) > 1:
        worst = min(rows, key=itemgetter("accuracy"))
        yield f"It does worst on the images {under(worst['condition'])}: {percent(worst['accuracy'])} right."
    pooled = "Over all conditions, its" if len(rows) > 1 else "Its"
    if len(set(shares.values())) > 1:
        lowest = min(shares.values())
        weakest = [names[name] for name, share in shares.items() if share == lowest]
        subject = "weakest class is" if len(weakest) == 1 else "weakest classes are"
        yield f"{pooled} {subject} {some(weakest, 3)}, with {percent(lowest)} right."
    pair = max(result["confusion"], key=itemgetter("n"))
    mistake = f"taking {names[pair['true']]} for {names[pair['predicted']]}"
    is_tied = sum(other["n"] == pair["n"] for other in result["confusion"]) > 1
    subject = "One of its most common mistakes" if is_tied else "Its most common mistake"
    yield f"{subject} is {mistake} ({counted(pair['n'], 'image')})."


def _doubts(audited: AuditedSample, result: Result | None) -> Iterator[str]:
    if result and (seen := result["seen_in_training"]):
        total = counted(sum(row["n"] for row in result["conditions"]), "test image")
        yield f"The model was trained on {seen:,} of the {total}, or on other versions of the same photos."
    counts: Counter[str] = Counter(finding.kind for finding in audited.audit.findings)
    found = [counted(counts[kind], *nouns) for kind, nouns in SUSPICIONS.items() if counts[kind]]
    yield f"A check of {audited.scope} found {joined(found) or 'nothing to single out'}."
    if counts["label"]:
        yield "The check also doubts a right label where the photo is hard."
    elif audited.audit.accuracy is None:
        yield "There are too few photos to judge the labels."
    elif audited.audit.is_guessing:
        yield "It could not tell the labels from the photos better than by chance, so it judged no single label."


def _shortcuts(audited: AuditedSample) -> Iterator[str]:
    shortcuts = audited.shortcuts
    marks = [one for one in shortcuts.found if one.label is not None]
    yield sentence(shortcuts.surroundings)
    if len(marks) < len(shortcuts.found):
        yield "That rivals the object, so it is a shortcut."
        yield from (sentence(one.advice) for one in shortcuts.found if one.label is None)
    yield from (f"{sentence(mark.found)} {sentence(mark.advice)}" for mark in marks[:MAX_MARKS])
    if len(marks) > MAX_MARKS:
        yield f"So does a mark in {counted(len(marks) - MAX_MARKS, 'more class', 'more classes')}."
    if any(one.command for one in shortcuts.found):
        yield "“The data” below shows it, and gives the command."
    elif not shortcuts.found:
        yield "No shortcut was found."


def _coverage(model: ModelRecord, result: Result) -> Iterator[str]:
    if untested := len(model.classes) - len(result["per_class"]):
        yield f"The test has no image of {untested:,} of its {len(model.classes):,} classes."
    if result["unknown"]:
        yield f"The figures leave out {counted(result['unknown']['n'], 'test image')} of classes that it lacks."


def summary(model: ModelRecord, result: Result | None, audited: AuditedSample) -> dict[str, str]:
    """A short paragraph under each heading."""
    paragraphs = {
        "What it does": _purpose(model),
        "How well": [*_quality(model, result), *_coverage(model, result)] if result else _untested_quality(model),
        "Where it fails": _failures(model, result) if result else ["That cannot be told without test images."],
        "Shortcuts": _shortcuts(audited),
        "What looks wrong in the data": _doubts(audited, result),
    }
    return {heading: " ".join(sentences) for heading, sentences in paragraphs.items()}
