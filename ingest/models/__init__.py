"""All of Inorder's state. Every natural key starts with the stream's name."""

from ingest.models.activity import CounterDelta, Heartbeat, ImportHold, MinuteCount, Refusal, Total
from ingest.models.aggregates import Baseline, Check, Gap, Projection, RemovedEvent
from ingest.models.alerts import Alert, Announcement, Notification, StaleCursor, StaleRun
from ingest.models.catch_up import CatchUpProgress
from ingest.models.causes import Cause, CauseHour
from ingest.models.decisions import AuditEntry, Erasure, OperatorDecision
from ingest.models.deliveries import Delivery, DeliveryAttempt, DeliveryPace, Destination
from ingest.models.events import Attempt, AttemptRow, Event, InboxEntry, Payload
from ingest.models.fetching import FetchPace, FetchTry
from ingest.models.heads_polls import HeadsPoll
from ingest.models.history import History
from ingest.models.incidents import Incident, IncidentCause, IncidentLetter, IncidentNote
from ingest.models.kafka import KafkaConsumer, KafkaPartition
from ingest.models.keys import EventKey, KeyBackfill, UnindexedEvent
from ingest.models.letters import Letter
from ingest.models.operations import Operation, OperationItem
from ingest.models.queues import QueueConsumer
from ingest.models.replays import Replay, ReplayEvent, ReplayFailure, ReplayRow, ReplaySkip
from ingest.models.upgrades import Rebuild, Upgrade
from ingest.models.work import Lease, PolicyChange, Stream, Task

__all__ = [
    "Alert",
    "Announcement",
    "Attempt",
    "AttemptRow",
    "AuditEntry",
    "Baseline",
    "CatchUpProgress",
    "Cause",
    "CauseHour",
    "Check",
    "CounterDelta",
    "Delivery",
    "DeliveryAttempt",
    "DeliveryPace",
    "Destination",
    "Erasure",
    "Event",
    "EventKey",
    "FetchPace",
    "FetchTry",
    "Gap",
    "HeadsPoll",
    "Heartbeat",
    "History",
    "ImportHold",
    "InboxEntry",
    "Incident",
    "IncidentCause",
    "IncidentLetter",
    "IncidentNote",
    "KafkaConsumer",
    "KafkaPartition",
    "KeyBackfill",
    "Lease",
    "Letter",
    "MinuteCount",
    "Notification",
    "Operation",
    "OperationItem",
    "OperatorDecision",
    "Payload",
    "PolicyChange",
    "Projection",
    "QueueConsumer",
    "Rebuild",
    "Refusal",
    "RemovedEvent",
    "Replay",
    "ReplayEvent",
    "ReplayFailure",
    "ReplayRow",
    "ReplaySkip",
    "StaleCursor",
    "StaleRun",
    "Stream",
    "Task",
    "Total",
    "UnindexedEvent",
    "Upgrade",
]
