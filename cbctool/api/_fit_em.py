"""fit-em."""

import torch

from cbctool.backbones.matching import pick_layers
from cbctool.data.choosing import FITTING
from cbctool.data.inputs import Paths, as_list, open_data
from cbctool.heads.compnet.concepts import Concepts
from cbctool.heads.compnet.head import CompNet
from cbctool.options import Compute, EmOptions, Extraction, Looking, Reading, Validation
from cbctool.runtime.files import StrPath, check_output
from cbctool.store.model import CONCEPTS, read_model
from cbctool.store.provenance import step
from cbctool.training.boxes import calibrated_on_boxes
from cbctool.training.finishing import finished, with_outcome
from cbctool.training.fitting import calibrate_start
from cbctool.training.folds import held_out_folds
from cbctool.training.workspace import workspace


def fit_em(
    data: Paths,
    concepts: StrPath,
    output: StrPath,
    *,
    options: EmOptions = EmOptions(),
    looking: Looking = Looking(),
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
        made = step("fit-em", options, looking, validation, reading, seed=compute.seed)
        record = prepared.record("compnet", made, learnt)
        context = work.context(prepared, CompNet, [options], looking.look, record)
        layers = [
            Concepts(torch.from_numpy(learnt.parameters[f"mu/{layer}"]), learnt.settings["kappa"][layer])
            for layer in prepared.spec.layers
        ]
        head = CompNet.from_concepts(layers, options, context)
        folds = held_out_folds(context.data, validation, compute.seed)
        record = with_outcome(record, calibrate_start(head, context, folds), prepared.index)
        work.write(output, calibrated_on_boxes(finished(record, head, context), prepared, context.data, work))
