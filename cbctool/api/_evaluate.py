"""evaluate."""

from typing import Any

from cbctool.data.images import PhotoSet
from cbctool.data.inputs import TESTING, Paths, as_list, open_each
from cbctool.data.matrix import read_confusion
from cbctool.data.scenes import once_a_class
from cbctool.evaluation import score_locating, tally_models
from cbctool.metrics.accuracy import confusion_correlation
from cbctool.model import load_models
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.files import StrPath, check_plot
from cbctool.runtime.progress import log


def evaluate(
    data: Paths,
    models: Paths,
    *,
    parts: bool = False,
    compare: StrPath | None = None,
    plot: StrPath | None = None,
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> dict[str, Any]:
    """Accuracy and occluder localisation by condition, as `evaluate --json` gives them; for several, {"models": [...]}.

    `parts` measures the explanations too. `compare` is a confusion matrix to correlate each model's with.
    `plot` gets accuracy, ROC curves and confusion.
    """
    check_plot(plot, [*as_list(data), *as_list(models), compare])
    loaded, sets = load_models(models, extraction, compute), open_each(data, reading, TESTING)
    check_plot(plot, (file for one in sets for file in one.files()))
    others = [read_confusion(compare, model.classes) if compare else None for model in loaded]
    boxed = [one for one in sets if isinstance(one, PhotoSet) and any(photo.box for photo in one.photos())]
    if boxed and reading.crop:
        log.info("classifying the crops of the boxes; --no-crop takes whole photos, and scores `locate` too")
    located = [] if reading.crop else boxed
    sets = [once_a_class(one) if isinstance(one, PhotoSet) and one in located else one for one in sets]
    results = [
        {"model": model.name}
        | tally.summary()
        | {"parts": tally.parts.summary() if parts else None}
        | {"locate": [score_locating(model, one) for one in located] if located and model.finds_objects else None}
        | {"confusion_correlation": None if other is None else confusion_correlation(tally.confusion, other)}
        for model, tally, other in zip(loaded, tally_models(loaded, sets, parts, compute.seed), others)
    ]
    accurate = [result for result in results if result["conditions"]]
    if plot and accurate:
        from cbctool.views import plots, style

        style.save(plots.evaluation(accurate), plot)
    elif plot:
        log.warning(f"{plot} is not drawn: no image is of a model's class, so there is no accuracy")
    return results[0] if len(results) == 1 else {"models": results}
