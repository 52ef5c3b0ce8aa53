"""evaluate."""

from typing import Any

from cbctool.data.choosing import TESTING
from cbctool.data.images import PhotoSet
from cbctool.data.inputs import Paths, as_list, open_each
from cbctool.data.matrix import read_confusion
from cbctool.data.several_labels import once_a_picture
from cbctool.errors import UsageError
from cbctool.evaluation import score_locating, tally_models
from cbctool.metrics.accuracy import confusion_correlation
from cbctool.metrics.paired import Answers
from cbctool.metrics.seeds import seed_groups, summarise_groups
from cbctool.model import load_models
from cbctool.options import Compute, Extraction, Reading
from cbctool.runtime.files import StrPath, check_plot
from cbctool.runtime.progress import log
from cbctool.store.index import UNLABELLED
from cbctool.views.tables import conditions_of


def _check_panel(panel: str, plot: StrPath | None) -> None:
    from cbctool.views import panels

    if plot is None:
        raise UsageError("--panel only applies with --plot")
    panels.check_name(panel)


def _draw(results: list[dict[str, Any]], comparison: dict[str, Any], plot: StrPath, panel: str | None) -> None:
    from cbctool.views import panels, plots, style

    accurate = [result for result in results if result["conditions"]]
    available = panels.available(accurate, **comparison)
    if panel is not None:
        style.save(plots.column(panels.choose(available, panel)), plot)
    elif available:
        style.save(plots.sheet(available), plot)
    elif accurate:
        log.warning(f"{plot} is not drawn: each of its charts would have a single point")
    else:
        log.warning(f"{plot} is not drawn: no image is of a model's class, so there is no accuracy")


def evaluate(
    data: Paths,
    models: Paths,
    *,
    parts: bool = False,
    compare: StrPath | None = None,
    plot: StrPath | None = None,
    panel: str | None = None,
    extraction: Extraction = Extraction(),
    reading: Reading = Reading(),
    compute: Compute = Compute(),
) -> dict[str, Any]:
    """Accuracy and occluder localisation by condition, as `evaluate --json` gives them.

    For several models it is {"models": [...], "groups": [...], "differences": [...]}, where a group holds those that
    differ only in seed, and each two groups have a paired difference.

    `parts` measures the explanations too. `compare` is a confusion matrix to correlate each model's with.
    `plot` gets accuracy, differences, ROC curves and confusion, or only `panel`, at the width of a paper's column.
    """
    check_plot(plot, [*as_list(data), *as_list(models), compare])
    if panel is not None:
        _check_panel(panel, plot)
    loaded, sets = load_models(models, extraction, compute), open_each(data, reading, TESTING)
    check_plot(plot, (file for one in sets for file in one.files()))
    others = [read_confusion(compare, model.classes) if compare else None for model in loaded]
    boxed = [one for one in sets if isinstance(one, PhotoSet) and any(photo.box for photo in one.photos())]
    if boxed and reading.crop:
        log.info("classifying the crops of the boxes; --no-crop takes whole photos, and scores `locate` too")
    located = [] if reading.crop else boxed
    sets = [once_a_picture(one.select(one.index.labels != UNLABELLED) if one in located else one) for one in sets]
    answers = Answers() if len(loaded) > 1 else None
    results = [
        {"model": model.name}
        | tally.summary()
        | {"parts": tally.parts.summary() if parts else None}
        | {"locate": [score_locating(model, one) for one in located] if located and model.finds_objects else None}
        | {"confusion_correlation": None if other is None else confusion_correlation(tally.confusion, other)}
        for model, tally, other in zip(loaded, tally_models(loaded, sets, parts, compute.seed, answers), others)
    ]
    comparison = {}
    if answers:
        groups = seed_groups([model.name for model in loaded], [model.record for model in loaded])
        comparison["groups"] = summarise_groups(groups, results)
        comparison["differences"] = answers.differences(groups, conditions_of(results), compute.seed)
    if plot:
        _draw(results, comparison, plot, panel)
    return {"models": results} | comparison if answers else results[0]
