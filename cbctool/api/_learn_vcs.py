"""learn-vcs."""

from cbctool.data.choosing import FITTING
from cbctool.data.inputs import Paths, as_list, open_data
from cbctool.heads.compnet.concepts import learn_concepts
from cbctool.options import Compute, ConceptOptions, Extraction, Reading
from cbctool.runtime.files import StrPath, check_output
from cbctool.runtime.progress import log
from cbctool.store.model import CONCEPTS
from cbctool.store.provenance import step
from cbctool.training.workspace import workspace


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
    with workspace(extraction, reading, compute) as work:
        prepared = work.prepare(opened)
        record = prepared.record(CONCEPTS, step("learn-vcs", options, reading, seed=compute.seed))
        record.settings = {"kappa": {}}
        features = work.dataset(prepared)
        for i, layer in enumerate(prepared.spec.layers):
            concepts = learn_concepts(features, i, options, compute.seed)
            record.parameters[f"mu/{layer}"] = concepts.mu.cpu().numpy()
            record.settings["kappa"][layer] = concepts.kappa
            record.history += [entry | {"layer": layer} for entry in concepts.history]
            cosine = concepts.history[-1]["best_cosine"]
            log.info(f"{layer}: {len(concepts.mu)} concepts, kappa {concepts.kappa:g}, mean best cosine {cosine:.3f}")
        work.write(output, record)
