"""evaluate."""

from typing import Any

from cbctool.data.inputs import TESTING, Paths, as_list, open_each
from cbctool.data.matrix import read_confusion
from cbctool.evaluation import tally_models
from cbctool.metrics.accuracy import confusion_correlation
from cbctool.model import load_models
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.files import StrPath, check_plot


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
    results = [
        {"model": model.name}
        | tally.summary()
        | {"parts": tally.parts.summary() if parts else None}
        | {"confusion_correlation": None if other is None else confusion_correlation(tally.confusion, other)}
        for model, tally, other in zip(loaded, tally_models(loaded, sets, parts, compute.seed), others)
    ]
    if plot:
        from cbctool.views import plots, style

        style.save(plots.evaluation(results), plot)
    return results[0] if len(results) == 1 else {"models": results}
