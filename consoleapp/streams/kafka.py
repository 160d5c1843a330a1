"""A Kafka consumer's condition, in words."""

from datetime import datetime
from typing import NamedTuple

from consoleapp.ui.words import Look, counted, roughly
from ingest.sources.kafka.health import QUIET_AFTER, KafkaReport

_WAIT = "Messages wait in Kafka until the topic's retention ends."


class Condition(NamedTuple):
    look: Look
    # Empty when nothing needs attention.
    title: str = ""
    detail: str = ""


def condition(report: KafkaReport, now: datetime) -> Condition:
    name = report.stream
    match report.status:
        case "starting":
            return Condition(Look(label="Starting", tone="busy", icon="clock"))
        case "reading":
            return Condition(Look(label="Reading", tone="good", icon="check"))
        case "failing":
            look = Look(label="Failing", tone="bad", icon="alert")
            return Condition(look, f"{name} has trouble reading Kafka", f"{report.problem.rstrip('.')}. {_WAIT}")
        case "quiet":
            look = Look(label="Quiet", tone="bad", icon="alert")
            return Condition(look, f"The Kafka consumer of {name} has gone quiet", f"{_silence(report, now)} {_WAIT}")
        case "held":
            detail = f"More events are pending than max_backlog allows. It goes on when they are applied. {_WAIT}"
            return Condition(Look(label="Held", tone="warn", icon="pause"), f"{name} has paused reading Kafka", detail)
        case "behind":
            title = f"{name} is {counted(report.lag or 0, 'message')} behind Kafka"
            detail = f"If the lag keeps growing, run more consume processes, up to one a partition. {_WAIT}"
            return Condition(Look(label="Behind", tone="warn", icon="clock"), title, detail)


def _silence(report: KafkaReport, now: datetime) -> str:
    if report.seen_at is None:
        return "None has run yet. Start serve or consume."
    if now - report.seen_at >= QUIET_AFTER:
        return f"It was last heard {roughly(now - report.seen_at)} ago. Restart Inorder and read its log."
    unread = f"{len(report.unread)} of {counted(len(report.partitions), 'partition')}"
    return f"Inorder is not reading {unread}. Look for a failed broker, or another program in group {report.group}."
