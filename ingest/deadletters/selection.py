"""Which dead letters a filter means. Lists, exports and bulk operations all ask here, so they cannot disagree."""

from datetime import UTC
from typing import Annotated, Literal

from django.db.models import Count, Exists, F, Max, OuterRef, Q, QuerySet, Sum
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, PlainSerializer

from ingest.db.scans import Scan, scan
from ingest.db.windows import within
from ingest.models import Attempt, Cause, Gap, Letter, Stream
from ingest.models.incidents import IncidentLetter
from ingest.values.lifecycle import GapState, Outcome, Reason, State

Listed = Literal["dead", "discarded", "recovered"]
MOST_IDS = 10_000
MOST_COUNTED = 100_000
SCAN_SECONDS = 1.0
_CHUNK = 1000
# The letters of a window up to this size are all read from its index, and sorted.
_SMALL_WINDOW = 5000

_Key = Annotated[int, Field(ge=0, lt=2**63)]
_Instant = Annotated[AwareDatetime, PlainSerializer(lambda moment: moment.astimezone(UTC).isoformat()[:-6] + "Z")]
_Text = Field("", pattern=r"^[^\x00]*$", max_length=500)


class Selection(BaseModel):
    """Every part that is set must match. An unknown part is refused: ignoring it would widen the set."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    stream: str = _Text
    destination: str = _Text
    reason: str = _Text
    aggregate_id: str = _Text
    cause: _Key | None = None
    incident: _Key | None = None
    # One of the causes that an incident recorded.
    incident_cause: _Key | None = None
    # Part of the error, or the whole id of the event or its aggregate.
    text: str = _Text
    # Streams whose errors the person may not see, and which `text` therefore does not look into.
    errors_hidden_in: list[str] = []
    ids: list[_Key] | None = Field(None, max_length=MOST_IDS)
    # When a letter first died, or a gap opened. `until` is not included.
    since: _Instant | None = None
    until: _Instant | None = None

    @property
    def has_window(self) -> bool:
        return bool(self.since or self.until)

    def letters(self, state: Listed = "dead") -> QuerySet[Letter]:
        died = within("died_at", self.since, self.until)
        rows = Letter.objects.filter(self._common(), died, **self._parts("destination", "cause"))
        if self._of_incident:
            own = IncidentLetter.objects.filter(**self._of_incident)
            if state != "recovered":
                # One that has died again since is a later incident's.
                later = IncidentLetter.objects.filter(letter_id=OuterRef("letter_id"), pk__gt=OuterRef("pk"))
                own = own.filter(~Exists(later)).exclude(outcome=IncidentLetter.Outcome.RECOVERED)
            rows = rows.filter(pk__in=own.values("letter_id"))
        if state == "recovered":
            rows = rows.exclude(state__in=[State.DEAD, State.DISCARDED]).filter(cause__isnull=False)
            # Its reason and error went when it recovered, and its cause remembers them.
            reason, error = "cause__reason", "cause__pattern"
        else:
            rows, reason, error = rows.filter(state=state), "reason", "error"
        if self.reason:
            rows = rows.filter(**{reason: self.reason})
        if self.text:
            in_error = Q(**{f"{error}__icontains": self.text}) & ~Q(stream__in=self.errors_hidden_in)
            rows = rows.filter(in_error | Q(external_id=self.text) | Q(aggregate_id=self.text))
        return rows

    @property
    def is_whole_causes(self) -> bool:
        """Whether it takes either all of a cause's letters or none."""
        return self.has_groups and not self.has_window

    def causes(self) -> QuerySet[Cause]:
        rows = Cause.objects.filter(count__gt=0, **self._parts("stream", "destination", "reason"))
        return rows if self.cause is None else rows.filter(pk=self.cause)

    @property
    def has_groups(self) -> bool:
        """Whether `largest_causes` can count it."""
        return not (self.aggregate_id or self.text or self.ids is not None or self._of_incident)

    def largest_causes(self, most: int | None = None) -> list[Cause]:
        """With a window, each `count` is of the letters within it. The rows are only shown, and never saved."""
        if not self.has_window:
            return list(self.causes().order_by("-count", "pk")[:most])
        amounts = self.letters().exclude(cause=None).values_list("cause").annotate(amount=Count("pk"))
        largest = dict(amounts.order_by("-amount", "cause_id")[:most])
        causes = list(Cause.objects.filter(pk__in=largest))
        for cause in causes:
            cause.count = largest[cause.pk]
        return sorted(causes, key=lambda cause: (-cause.count, cause.pk))

    def filed(self) -> int:
        """How many dead letters its causes count."""
        return int(self.causes().aggregate(all=Sum("count", default=0))["all"])

    def page(
        self, state: Listed = "dead", before: int | None = None, limit: int = 50, brief: bool = False
    ) -> Scan[Letter]:
        """Newest first. One filter has an index to go by; the others are tried on what that gives, for a while."""
        wanted = self.letters(state).order_by("-pk")
        narrowest = self._narrowest(state)
        within = narrowest.letters(state).order_by("-pk").values_list("pk", flat=True)
        if self.has_window and state != "recovered" and self.ids is None and not self.aggregate_id:
            window = Selection(since=self.since, until=self.until).letters(state)
            few = list(window.order_by("died_at").values_list("pk", flat=True)[: _SMALL_WINDOW + 1])
            if len(few) <= _SMALL_WINDOW:
                within = Selection(ids=few).letters(state).order_by("-pk").values_list("pk", flat=True)
            elif before is None:
                # Of a sum, or PostgreSQL would walk back to it through every newer letter.
                before = window.aggregate(above=Max(F("pk") + 1))["above"]

        def chunk(below: int) -> tuple[list[int], list[Letter]]:
            pks = list(within.filter(pk__lt=below)[: limit + 1 if narrowest == self else _CHUNK])
            return pks, list(wanted.filter(pk__in=pks)[: limit + 1])

        found = scan(chunk, before, limit, 0 if brief else SCAN_SECONDS)
        if state == "recovered":
            _recall_failures(found.rows)
        return found

    def gaps(self) -> QuerySet[Gap]:
        """Those that miss a version."""
        return self.unclosed_gaps().filter(skipped=False).exclude(state=GapState.HELD)

    def skippable_gaps(self) -> QuerySet[Gap]:
        """Nothing waits behind the gap of a head, so there is nothing to skip."""
        return self.gaps().filter(of_head=False)

    def unclosed_gaps(self) -> QuerySet[Gap]:
        if self.destination or self.reason or self.cause or self.text or self._of_incident:
            return Gap.objects.none()
        opened = within("opened_at", self.since, self.until)
        return Gap.objects.filter(self._common(), opened, closed_at=None, id__gt=0)

    def _narrowest(self, state: Listed) -> "Selection":
        """The one part of it that an index answers with the fewest rows."""

        def each(*names: str) -> list[Selection]:
            return [Selection.model_validate(part) for name in names if (part := self._parts(name))]

        if state == "recovered":
            return next(iter(each("ids", "incident", "cause")), Selection())
        first = each("ids", "aggregate_id", "incident", "cause")[:1]
        choices = first or each("destination", "reason", "stream") or [Selection()]
        return choices[0] if len(choices) == 1 else min(choices, key=Selection.filed)

    def _parts(self, *names: str) -> dict[str, object]:
        return self.model_dump(include=set(names), exclude_defaults=True)

    @property
    def _of_incident(self) -> dict[str, int]:
        parts = {"incident": self.incident, "cause": self.incident_cause}
        return {name: key for name, key in parts.items() if key is not None}

    def _common(self) -> Q:
        where = Q() if self.ids is None else Q(pk__in=self.ids)
        if self.stream:
            where &= Q(stream=self.stream)
        if self.aggregate_id:
            # Every index on an aggregate starts with its stream.
            streams = [self.stream] if self.stream else list(Stream.objects.values_list("name", flat=True))
            where &= Q(stream__in=streams, aggregate_id=self.aggregate_id)
        return where


def _recall_failures(recovered: list[Letter]) -> None:
    """Give each the reason and error that it died of. The rows are only shown, and never saved."""
    causes = Cause.objects.in_bulk({row.cause_id for row in recovered})
    for row in recovered:
        if cause := causes.get(row.cause_id):
            row.reason, row.error = cause.reason, cause.pattern
    # In format 1, an erasure blanked the patterns of its whole stream.
    blank = {row.pk: row for row in recovered if not row.error and not row.destination}
    failures = Attempt.objects.filter(event__in=blank, outcome__in=[*Reason, Outcome.HANDLER_ERROR]).order_by("pk")
    for pk, detail in failures.values_list("event", "detail"):
        blank[pk].error = detail


def fates(cause: Cause, within: Selection | None = None) -> dict[Listed, int]:
    """What became of the stored letters that died of a cause. Counting stops past `MOST_COUNTED`."""
    within = within or Selection()
    letters = Selection(cause=cause.pk, since=within.since, until=within.until).letters
    discarded, recovered = (rows[: MOST_COUNTED + 1].count() for rows in (letters("discarded"), letters("recovered")))
    dead = letters().count() if within.has_window else cause.count
    return {"dead": dead, "discarded": discarded, "recovered": recovered}
