"""What looks wrong in the training images."""

from dataclasses import dataclass
from typing import Any

from cbctool.auditing.photos import Audit
from cbctool.auditing.shortcuts import Shortcuts
from cbctool.data.images import Images
from cbctool.store.index import Index
from cbctool.views import audit_page
from cbctool.views.report.wording import counted

MAX_FINDINGS = 6  # of each kind


@dataclass(frozen=True)
class AuditedSample:
    """The training images that a report looks at, and their audit."""

    images: Images
    index: Index
    """Of the same rows, with the classes as the page names them."""
    audit: Audit
    shortcuts: Shortcuts
    drawn_from: int | None
    """How many training images there are, if these are only some."""

    @property
    def scope(self) -> str:
        """The images, as a sentence names them."""
        if self.drawn_from is None:
            return f"the {counted(len(self.images), 'training image')}"
        return f"a sample of {len(self.images):,} of the {self.drawn_from:,} training images"


def finding_groups(audited: AuditedSample) -> list[dict[str, Any]]:
    """For each kind that has findings, the cards of the most suspect."""
    groups = []
    for kind, title in audit_page.KINDS.items():
        if own := [finding for finding in audited.audit.findings if finding.kind == kind]:
            cards = audit_page.cards(audited.audit, own[:MAX_FINDINGS], audited.index, audited.images)
            groups.append({"kind": kind, "title": title, "count": len(own), "cards": cards})
    return groups
