"""The interface of a source that Inorder reads from, such as a broker, and the registry of those there are.

HTTP and files are pushed to Inorder, so they have no consumer and no health. They share only `inbox.accept` with these.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pkgutil import resolve_name
from threading import Event
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel

from ingest.streams.config.tables import Table
from ingest.values.originals import Original

if TYPE_CHECKING:
    from ingest.streams.config.policy import Policy

# One name a source. They are named and not imported, because each builds on this package.
SOURCES: tuple[str, ...] = (
    "ingest.brokers.kafka.source:Kafka",
    "ingest.brokers.rabbitmq.source:RabbitMQ",
    "ingest.brokers.sqs.source:Sqs",
)
# Release 0.1.0 stored this key for every stream, so leaving it out would look like a change of policy.
ALWAYS_STORED = "kafka"

Status = Literal["starting", "quiet", "failing", "held", "behind", "reading"]


class ConsumerFailed(Exception):
    """The client is beyond use, and a new one may do better."""


class Cell(NamedTuple):
    value: str | int | datetime | None
    is_bad: bool = False

    @property
    def is_time(self) -> bool:
        return isinstance(self.value, datetime)

    @property
    def text(self) -> str:
        return "\N{EN DASH}" if self.value is None else format(self.value, "," if isinstance(self.value, int) else "")


class Card(NamedTuple):
    """A table for the stream's page. The first cell of a row is its heading."""

    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Cell]] = ()

    @property
    def labelled_rows(self) -> list[list[tuple[str, Cell]]]:
        return [list(zip(self.columns, row, strict=True)) for row in self.rows]


@dataclass(frozen=True)
class Health:
    """Whether one stream keeps up with its source."""

    stream: str
    source: "Source"
    status: Status
    # What the API shows under the source's key: an instance of its `Details`.
    details: BaseModel
    # What to do about the status, in whole sentences.
    advice: str = ""
    # When a consumer last reported.
    seen_at: datetime | None = None
    # Messages that the source has and Inorder has not stored. None until it is measured.
    lag: int | None = None
    is_lag_outdated: bool = False
    card: Card = field(default_factory=Card)


class Gauge(NamedTuple):
    name: str
    meaning: str
    by_stream: Mapping[str, float]


class Incoming(NamedTuple):
    """A message from a broker, as `inbox.reader.read_message` takes it."""

    body: bytes
    headers: dict[str, str]
    original: Original | None = None


class Peek(NamedTuple):
    """What a source has for a stream."""

    # How many messages are waiting. None if the broker does not say.
    depth: int | None
    first: Sequence[Incoming]
    # What looking changed, or could not see, in whole sentences.
    caveat: str = ""


class Unreachable(Exception):
    """The broker did not answer, refused, or has no such queue. The text says which."""


class Source(Table):
    """A subclass's fields are the keys of its table in the streams file. The API shows them, so none is a secret.

    Every process imports the subclass, so it must import its client library only inside `check` and `consume`.
    """

    # Its key in the streams file and the API, and the prefix of its metrics and heartbeats.
    key: ClassVar[str]
    title: ClassVar[str]
    Details: ClassVar[type[BaseModel]]
    # Sentences for the stream's page: what becomes of a message that comes again, and where `fields` mean more.
    on_redelivery: ClassVar[str]
    field_meanings: ClassVar[Mapping[str, str]] = {}

    @property
    @abstractmethod
    def origin(self) -> str:
        """Follows the title in a sentence, as in "queue orders"."""

    @property
    def summary(self) -> str:
        """A sentence on what is read, and how."""
        return f"Reads the {self.origin}."

    @abstractmethod
    def check(self) -> None:
        """At start-up, and without calling the broker. Raises `ValueError` if a consumer could not run."""

    @abstractmethod
    def consume(self, policy: "Policy", stopping: Event) -> None:
        """Stores messages until `stopping` is set, and acknowledges each only once it is committed.

        It waits out an outage of the broker or the database, and writes the heartbeat `policy.consumer_name` for as
        long as it is reading. It is called again if it raises `ConsumerFailed`.
        """

    def risk_of_peeking(self, policy: "Policy") -> str | None:
        """Why `peek` could make the broker drop or move a message, as a sentence. It raises `Unreachable`."""
        return None

    def peek(self, policy: "Policy", limit: int) -> Peek:
        """Up to `limit` of the messages that `consume` would store next, leaving them and their order as they are.

        It writes nothing to the database, and raises `Unreachable` instead of waiting out an outage.
        """
        raise Unreachable(f"{self.title} cannot show messages without taking them.")

    @abstractmethod
    def health(self, stream: str, now: datetime) -> Health:
        """From what the consumers last wrote to the database. A page must not wait for a broker."""

    @classmethod
    def metrics(cls, reports: Sequence[Health]) -> Iterator[Gauge]:
        """`reports` are those of this source's streams."""
        lags = {one.stream: one.lag or 0 for one in reports}
        yield Gauge(f"{cls.key}_lag_messages", f"Messages in {cls.title} that are not yet stored.", lags)
        up = {one.stream: one.status in ("reading", "behind", "held") for one in reports}
        yield Gauge(f"{cls.key}_up", f"1 if healthy consumers read all that {cls.title} has for the stream.", up)

    def conflict_with(self, other: Self, its_stream: str) -> str | None:
        """If two streams would take messages from each other: the key to change, a colon and the fix."""
        return None

    @property
    def offsets_topic(self) -> str | None:
        """If its messages have offsets, the topic within which they can be compared."""
        return None

    @property
    def example_headers(self) -> dict[str, str]:
        """What the consumer adds to every message, for "Try a payload"."""
        return {}

    @classmethod
    def rewind(cls) -> None:
        """The database went back in time. A source that keeps its messages arranges to read the lost ones again."""

    @classmethod
    def after_restore(cls) -> Iterator[str]:
        """Lines for whoever has just restored a backup."""
        yield from ()


def registered() -> dict[str, type[Source]]:
    return {source.key: source for source in map(resolve_name, SOURCES)}


def consumer_of(process: str) -> tuple[type[Source], str] | None:
    """The source and the stream, if `process` is a stream's `consumer_name`."""
    key, _, stream = process.partition(":")
    return (source, stream) if (source := registered().get(key)) and stream else None
