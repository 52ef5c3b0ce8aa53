"""fit-em."""

import torch

from cbctool.backbones.matching import pick_layers
from cbctool.classifier import with_head
from cbctool.data.inputs import FITTING, Paths, as_list, open_data
from cbctool.heads.compnet.concepts import Concepts
from cbctool.heads.compnet.head import CompNet
from cbctool.options import Compute, EmOptions, Extraction, Reading, Validation
from cbctool.runtime.files import StrPath, check_output
from cbctool.store.model import CONCEPTS, read_model
from cbctool.store.provenance import step
from cbctool.training.fitting import calibrate_start
from cbctool.training.folds import held_out_folds
from cbctool.training.workspace import workspace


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
    with workspace(extraction, reading, compute) as work:
        prepared = work.prepare(opened, pick_layers(learnt.specs()[0], extraction, str(concepts)))
        prepared.label()
        prepared, finder = work.with_finder(prepared, None if CompNet.needs_crops([options]) else False)
        made = step("fit-em", options, validation, reading, seed=compute.seed)
        record = prepared.record("compnet", made, learnt)
        context = work.context(prepared, [options], record)
        layers = [
            Concepts(torch.from_numpy(learnt.parameters[f"mu/{layer}"]), learnt.settings["kappa"][layer])
            for layer in prepared.spec.layers
        ]
        head = CompNet.from_concepts(layers, options, context)
        record.temperature = calibrate_start(head, context, held_out_folds(prepared.index, validation, compute.seed))
        work.write(output, with_head(record, head, finder, context))
