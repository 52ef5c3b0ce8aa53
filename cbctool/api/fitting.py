"""learn-vcs and fit-em."""

from dataclasses import replace

import numpy as np
import torch

from cbctool.api.common import step
from cbctool.api.material import Material, Workshop, workshop
from cbctool.data.inputs import FITTING, Paths, as_list, open_data, spread
from cbctool.features.extract import picked
from cbctool.models.calibration import calibrate, scores_of, validation_rows
from cbctool.models.classifier import with_head
from cbctool.models.compnet.concepts import learn_concepts
from cbctool.models.compnet.fitting import MOST_BACKGROUND, fit_compnet
from cbctool.models.examples import Examples
from cbctool.options import Compute, ConceptOptions, EmOptions, Extraction, Reading, Validation
from cbctool.runtime.files import StrPath, check_output
from cbctool.runtime.progress import log
from cbctool.store.model import CONCEPTS, Model, read_model


def concepts_of(material: Material, examples: Examples, options: ConceptOptions, reading: Reading, seed: int) -> Model:
    """The concepts of every layer."""
    model = material.model(CONCEPTS, np.zeros(0, int), None, step("learn-vcs", options, reading, seed=seed))
    model.settings = {"kappa": {}}
    for i, layer in enumerate(material.space.layers):
        mu, kappa, history = learn_concepts(examples, i, options, seed)
        model.parameters[f"mu/{layer}"] = mu.cpu().numpy()
        model.settings["kappa"][layer] = kappa
        model.history += [entry | {"layer": layer} for entry in history]
        log.info(f"{layer}: {len(mu)} concepts, kappa {kappa:g}, mean best cosine {history[-1]['best_cosine']:.3f}")
    return model


def compnet_of(
    shop: Workshop,
    material: Material,
    examples: Examples,
    concepts: Model,
    options: EmOptions,
    validation: Validation,
    reading: Reading,
    extraction: Extraction,
) -> Model:
    """A calibrated CompNet over these concepts."""
    seed, background = shop.compute.seed, None
    rows, held_out = material.hold_out(validation, seed)
    model = material.model("compnet", held_out, concepts, step("fit-em", options, validation, reading, seed=seed))
    if options.background:
        photos = open_data(options.background, Reading(skip_bad=reading.skip_bad))
        unrelated = shop.material(photos.select(spread(len(photos), MOST_BACKGROUND)), material.space, extraction)
        background, model.digests = shop.examples(unrelated), np.union1d(model.digests, unrelated.index.digests)
    mu = [torch.from_numpy(concepts.parameters[f"mu/{layer}"]).to(shop.device) for layer in material.space.layers]
    kappas = [concepts.settings["kappa"][layer] for layer in material.space.layers]
    head = fit_compnet(examples, rows, held_out, mu, kappas, options, background, seed)
    checked = validation_rows(rows, held_out)
    temperature, _ = calibrate(scores_of(head, examples, checked)[0], examples.labels[checked])
    sizes = [size for layer in head.settings["layers"] for size in layer["mixtures"]]
    log.info(f"fitted {examples.classes} classes on {len(rows)} images, with {np.mean(sizes):.1f} components a class")
    return with_head(replace(model, temperature=temperature), head)


def learn_vcs(
    data: Paths,
    output: StrPath,
    *,
    options: ConceptOptions = ConceptOptions(),
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> None:
    """Write the visual concepts of each layer of `data`, which needs no labels."""
    check_output(output, [*as_list(data), extraction.weights])
    opened = open_data(data, reading, FITTING)
    check_output(output, opened.files())
    with workshop(compute) as shop:
        material = shop.material(opened, None, extraction)
        shop.write(output, concepts_of(material, shop.examples(material), options, reading, compute.seed))


def fit_em(
    data: Paths,
    concepts: StrPath,
    output: StrPath,
    *,
    options: EmOptions = EmOptions(),
    validation: Validation = Validation(),
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> None:
    """Write a compositional model of the classes in `data`, over the concepts that `learn_vcs` wrote."""
    check_output(output, [*as_list(data), concepts, options.background, extraction.weights])
    learnt = read_model(concepts, CONCEPTS)
    opened = open_data(data, reading, FITTING)
    check_output(output, opened.files())
    opened.index.require_labels(opened.label)
    with workshop(compute) as shop:
        material = shop.material(opened, picked(learnt.spaces()[0], extraction, str(concepts)), extraction)
        material.label()
        examples = shop.examples(material)
        shop.write(output, compnet_of(shop, material, examples, learnt, options, validation, reading, extraction))
