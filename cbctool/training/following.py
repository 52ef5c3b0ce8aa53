"""Training as another model was trained: with its options, and with its parts, their names and their removals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cbctool.classifier import Classifier
from cbctool.errors import InputError, UsageError
from cbctool.heads.base import FitContext
from cbctool.heads.registry import HEADS, options_for
from cbctool.option_groups.base import Options, flag
from cbctool.option_groups.common import Compute, Extraction, Looking, LoopOptions, Reading, Validation
from cbctool.parts.inheritance import Inheritance, removed_shares
from cbctool.parts.objects import ObjectModel
from cbctool.runtime.files import StrPath
from cbctool.runtime.progress import log
from cbctool.store.index import find_classes
from cbctool.store.model import ModelRecord
from cbctool.store.recipe import is_finetuned
from cbctool.training.plan import Plan

FITTING_STEPS = ("learn-vcs", "fit-em", "train")
MAX_REMOVED = 3 / 4  # of any class's object
UNRECORDED_PATHS = ("background", "occluders")


def _require_some_object(
    inherited: Inheritance, objects: ObjectModel, classes: Sequence[str], context: FitContext
) -> None:
    """New parts would otherwise be found in the surroundings, which held-out images need not betray."""
    shares = removed_shares(inherited, objects, context.data)
    said = f"{100 * shares.max():.0f} % of what the model read in the class {classes[int(shares.argmax())]}"
    if shares.max() > MAX_REMOVED:
        raise InputError(
            f"that would remove {said}, and leave too little to tell it by; remove fewer parts, or train on photos "
            "that lack what they show"
        )
    log.info(f"removing {said}, and no more in any other")


class Followed:
    """The model that `train --like` or `edit` follows."""

    def __init__(self, path: StrPath, record: ModelRecord) -> None:
        if record.spec is None:
            remedy = "name one of the two that it combines" if record.members else "name one that cbctool trained"
            raise InputError(f"{path} is a {record.head} model, which is not trained; {remedy}")
        classifier = Classifier(record)
        self.path, self.record, self.head, self.objects = path, record, classifier.head, classifier.objects

    def _steps(self, commands: Sequence[str]) -> list[dict[str, Any]]:
        return [entry["options"] for entry in self.record.made_by if entry["command"] in commands]

    def _recorded(self) -> dict[str, Any]:
        """The last value of each option. A fine-tuned backbone is taken as it is, and parts are inherited."""
        recorded = {name: value for options in self._steps(FITTING_STEPS) for name, value in options.items()}
        recorded |= {"head": self.record.head, "fresh": False, "finetune": False, "backbone_rate": None}
        recorded |= {} if self._steps(["train"]) else {"epochs": 0}
        return recorded | ({"look": self.objects.look, "components": None} if self.objects else {})

    def reading(self) -> dict[str, Any]:
        """The options that chose its images. Of several files of features, those count that all were made with."""
        usual, extractions = Reading().record(), self._steps(["extract-features"])
        first = next(iter(extractions), {})
        agreed = {name: value for name, value in first.items() if all(one.get(name) == value for one in extractions)}
        steps = [agreed, *self._steps(["fit-em", "train"])]
        return {name: one[name] for one in steps for name in usual.keys() & one.keys() if one[name] != usual[name]}

    def plan(
        self,
        groups: Sequence[Options],
        looking: Looking,
        validation: Validation,
        extraction: Extraction,
        reading: Reading,
        compute: Compute,
    ) -> Plan:
        """Its options, apart from those that are given. The first of the `groups` is the loop's."""
        recorded = self._recorded()
        loop = groups[0].part(LoopOptions).over(recorded)
        head_options = [group.over(recorded) for group in options_for(loop.head, groups, anew=True)]
        if self.objects:
            looking.refuse(needs="without --like, which keeps looking where that model did")
            if HEADS[loop.head].load().parts_wanted(head_options):
                raise UsageError("--components only applies without --like, which keeps that model's parts")
        for name in UNRECORDED_PATHS:
            if recorded.get(name) and not any(getattr(group, name, None) for group in (loop, *head_options)):
                log.warning(f"going without the {flag(name)} of {self.path}; `train --like` takes that option")
        if is_finetuned(self.record) and not loop.finetune:
            log.warning(
                f"the fine-tuned backbone of {self.path} is kept as it is; it has seen that model's photos, so the "
                "validation flatters it"
            )
        loop = replace(loop, fresh=bool(HEADS[loop.head].continues))
        looking, validation, compute = looking.over(recorded), validation.over(recorded), compute.over(recorded)
        return Plan(loop, head_options, looking, validation, extraction, reading, compute)

    def inherit(self, record: ModelRecord, context: FitContext, remove: Sequence[int] = ()) -> FitContext:
        """The context with this model's parts, less those to `remove`. `record` gets their numbers and names."""
        if is_finetuned(self.record):
            record.add_photos(self.record)
        if self.objects is None:
            log.warning(
                f"the parts of {self.path} cannot be followed, so the new model's have no names and new numbers"
            )
            return context
        inherited, catalogue = Inheritance.of(self.objects), self.record.catalogue
        if remove:
            inherited = inherited.without(catalogue.columns(remove), self.objects.to(context.data.device), context.data)
            _require_some_object(inherited, self.objects, record.classes, context)
        inherited, columns = inherited.for_classes(find_classes(record.classes, self.record.classes))
        record.catalogue = catalogue.followed_by(columns.tolist(), remove)
        return replace(context, inherited=inherited)
