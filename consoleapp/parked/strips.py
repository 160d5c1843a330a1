"""A parked aggregate's versions as a strip: applied, then what is missing and what waits, in version order."""

from typing import NamedTuple

from consoleapp.ui.words import span
from ingest.aggregates.gaps import GapReport
from ingest.deadletters import reasons
from ingest.ordering.facts import Span

_MOST_PARTS = 5


class Part(NamedTuple):
    tone: str
    versions: str
    meaning: str


def strip(report: GapReport) -> list[Part]:
    spans = [(hole, "bad hollow", "missing") for hole in report.holes]
    spans += [(run, "warn", "waiting") for run in report.waiting]
    if (holder := report.gap.holder) and isinstance(holder.version, int):
        own = Span(holder.epoch, holder.version, holder.version)
        reason = reasons.EVENT_REASONS.get(holder.reason)
        spans.append((own, "bad", (reason and reason.short_name) or holder.state))
    spans.sort()
    has_epochs = report.current_epoch or any(run.epoch for run, _, _ in spans)

    def of(epoch: int) -> str:
        return f" of epoch {epoch}" if has_epochs else ""

    parts = (
        [] if report.current is None else [Part("good", f"≤ v{report.current}{of(report.current_epoch)}", "applied")]
    )
    parts += [Part(tone, f"v{span(run[1:])}{of(run.epoch)}", meaning) for run, tone, meaning in spans[:_MOST_PARTS]]
    if report.unjudged:
        parts.append(Part("warn", f"{report.unjudged:,}", "held"))
    if report.more or len(spans) > _MOST_PARTS:
        parts.append(Part("quiet", "…", "more"))
    return parts
