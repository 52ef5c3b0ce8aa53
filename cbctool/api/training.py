"""train."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cbctool.api.common import step
from cbctool.api.fitting import compnet_of, concepts_of
from cbctool.api.material import Material, workshop
from cbctool.data.images import require_images
from cbctool.data.inputs import FITTING, Paths, as_list, open_data
from cbctool.errors import InputError, UsageError
from cbctool.features.examples import PixelExamples
from cbctool.features.extract import whole
from cbctool.features.presets import PIXELS_BACKBONE
from cbctool.models.cbc.start import start_cbc
from cbctool.models.classifier import load_head, with_head
from cbctool.models.examples import Examples
from cbctool.models.head import Head
from cbctool.models.linear import start_linear
from cbctool.models.training import Outcome, Saved, Trainer
from cbctool.options import (
    CbcOptions,
    Compute,
    ConceptOptions,
    EmOptions,
    Extraction,
    Reading,
    TrainOptions,
    Validation,
)
from cbctool.runtime import ranks
from cbctool.runtime.files import StrPath, check_output, resume_folder
from cbctool.runtime.progress import log
from cbctool.store.checkpoint import Checkpoint
from cbctool.store.index import digest_of
from cbctool.store.model import Model, read_model


def _model_to_continue(path: StrPath | None, options: TrainOptions) -> Model | None:
    if options.head != "compnet" and (path or options.fresh):
        raise UsageError(f"--model and --fresh go with --head compnet; a {options.head} head always starts anew")
    if options.head == "compnet" and bool(path) == options.fresh:
        raise UsageError("--head compnet needs either a model from fit-em to continue, or --fresh to make one first")
    if path is None:
        return None
    model = read_model(path)
    if model.head != "compnet":
        raise InputError(f"{path} has a {model.head} head; --head compnet continues a model from fit-em")
    return model


def _through_backbone(material: Material, options: TrainOptions, rows: np.ndarray, seed: int) -> PixelExamples:
    assert material.pixels
    if options.finetune and material.space.backbone == PIXELS_BACKBONE:
        raise UsageError("--backbone pixels has no weights to fine-tune; leave out --finetune")
    return PixelExamples(*material.pixels, options.finetune, options.augment, rows, seed)


def _summary(outcome: Outcome) -> str:
    best = outcome.history[outcome.best_epoch]
    kept = f"kept epoch {outcome.best_epoch} of {len(outcome.history) - 1}"
    if best["validation_loss"] is None:
        return f"{kept}; nothing was held out"
    return f"{kept}: validation loss {best['validation_loss']:.3f}, accuracy {100 * best['validation_accuracy']:.1f} %"


def train(
    data: Paths,
    output: StrPath,
    *,
    model: StrPath | None = None,
    options: TrainOptions = TrainOptions(),
    cbc: CbcOptions = CbcOptions(),
    concepts: ConceptOptions = ConceptOptions(),
    em: EmOptions = EmOptions(),
    validation: Validation = Validation(),
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> None:
    """Write a model trained on `data`. An interrupted run continues from its last epoch when it is called again.

    A CompNet continues `model` or, with `options.fresh`, one that is first made as `concepts` and `em` say.
    """
    check_output(output, [*as_list(data), model, em.background, extraction.weights])
    earlier = _model_to_continue(model, options)
    opened = open_data(data, reading, FITTING)
    check_output(output, opened.files())
    opened.index.require_labels(opened.label)
    if pixels := options.finetune or options.augment is not None:
        require_images(opened, "--finetune" if options.finetune else "--augment")
    seed, needed = compute.seed, whole(earlier.spaces()[0], extraction) if earlier else None
    with workshop(compute) as shop:
        material = shop.material(opened, needed, extraction, pixels, single=options.head != "compnet")
        material.label(earlier.classes if earlier else None)
        examples: Examples = shop.examples(material)
        if options.fresh:
            learnt = concepts_of(material, examples, concepts, reading, seed)
            earlier = compnet_of(shop, material, examples, learnt, em, validation, reading, extraction)
        rows, held_out = material.hold_out(validation, seed, earlier)
        groups = (options, validation, reading, *([cbc] if options.head == "cbc" else []))
        made = step("train", *groups, seed=seed, batch_size=compute.batch_size)
        trained = material.model(options.head, held_out, earlier, made)
        head: Head
        if earlier:
            head = load_head(earlier, shop.device)
        else:
            head = start_cbc(examples, rows, cbc, seed) if options.head == "cbc" else start_linear(examples, rows, seed)
        if pixels:
            examples = _through_backbone(material, options, rows, seed)

        start: Any = earlier and [earlier.settings, earlier.temperature, earlier.digests.tolist()]
        key = digest_of([opened.identity(), material.space.describe(), trained.made_by, start])
        with resume_folder(output if ranks.rank() == 0 else None, key) as folder:
            checkpoint = Checkpoint(folder)

            def save(state: Callable[[], Saved]) -> None:
                if folder:
                    checkpoint.save(*state())

            outcome = Trainer(head, examples, rows, held_out, options, compute).run(
                ranks.first(checkpoint.load()), save
            )
            log.info(_summary(outcome))
            if options.finetune and material.pixels:
                trained.space = material.pixels[1].trained_space()
            trained.made_by[-1]["best_epoch"] = outcome.best_epoch
            shop.write(
                output, with_head(replace(trained, history=outcome.history, temperature=outcome.temperature), head)
            )
