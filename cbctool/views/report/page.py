"""The report, put together from its sections."""

from collections.abc import Sequence
from typing import Any

from cbctool.data.conditions import is_condition
from cbctool.explain.mistakes import ExplainedMistake
from cbctool.explain.patches import TopPatches
from cbctool.graph.names import readable
from cbctool.metrics.tally import Tally
from cbctool.store.model import ModelRecord
from cbctool.views import pages, part_sheet
from cbctool.views.audit_page import shortcut_cards
from cbctool.views.part_cards import Card
from cbctool.views.report import wording
from cbctool.views.report.charts import result_charts, training_charts
from cbctool.views.report.confusion import confusion
from cbctool.views.report.data import AuditedSample, finding_groups
from cbctool.views.report.gallery import MIN_RELIANCE, Gallery
from cbctool.views.report.settings import settings
from cbctool.views.report.summary import summary
from cbctool.views.style import reduced

MISTAKE_SIDE = 240


def report_page(
    name: str,
    model: ModelRecord,
    *,
    tally: Tally | None,
    mistakes: Sequence[ExplainedMistake],
    compared: Sequence[tuple[str, str, list[Card]]],
    audited: AuditedSample,
    gallery: Gallery,
    found: TopPatches,
    graph: dict[str, Any],
) -> str:
    """One offline HTML page. `found` holds the patches that the gallery and the mistakes want.

    `compared` has the names of some pairs of classes, and the parts that tell them apart.
    """
    result = {"model": name} | tally.summary() if tally else None
    return pages.render(
        "report.html",
        name=name,
        model=model,
        words=wording,
        title=model.catalogue.title,
        summary=summary(model, result, audited),
        result=result,
        has_levels=tally is not None and any(map(is_condition, tally.counts)),
        charts=result_charts(result) if result else None,
        confusion=confusion(tally.confusion, readable(model.classes)) if tally else None,
        mistakes=[(one, one.photo and reduced(one.photo, MISTAKE_SIDE)) for one in mistakes],
        patches=found.patches,
        compared=compared,
        between_key=f"{part_sheet.KEY} {part_sheet.AUC}",
        audited=audited,
        shortcut_cards=shortcut_cards(audited.shortcuts, audited.index, audited.images),
        finding_groups=finding_groups(audited),
        class_names=gallery.names,
        gallery=gallery.classes(found),
        min_reliance=MIN_RELIANCE,
        reliance_is_measured=len(gallery.model.measured_on) > 0,
        viewpoints=gallery.viewpoints(found, audited.images),
        graph=graph,
        settings=settings(model),
        curves=training_charts(model.history),
    )
