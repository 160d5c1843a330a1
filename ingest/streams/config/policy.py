"""One stream's rules."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import cache, cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationInfo,
    create_model,
    field_validator,
    model_serializer,
    model_validator,
)

from ingest.streams import broker, headers, presets
from ingest.streams.config import checks, digests, envelopes, masks, sources
from ingest.streams.config import keys as key_rules
from ingest.streams.config import volatile as volatile_rules
from ingest.streams.config.catch_up import CatchUp
from ingest.streams.config.destination import DestinationPolicy
from ingest.streams.config.fetch import Fetch
from ingest.streams.config.handshake import Handshake
from ingest.streams.config.heads import Heads
from ingest.streams.config.problems import Misfit, unknown_key
from ingest.streams.config.schemas import Schema
from ingest.streams.config.stored_headers import StoredHeaders
from ingest.streams.config.tables import (
    Duration,
    DurationOrOff,
    Retry,
    Table,
    Texts,
    check_function,
    digest_of,
    import_function,
    matches,
)
from ingest.streams.each import Each
from ingest.streams.expressions import Expression
from ingest.streams.fields import DEFAULT_PLACES, Fields, check_expression
from ingest.streams.presets import Derived, Preset, Ties
from ingest.streams.verify import Verify
from ingest.values.versions import MAX_DIGITS

BUILT_IN_PROJECTORS = ("replace", "merge")


class Policy(Table):
    name: str = Field(exclude=True)
    preset: str | None = None
    ordering: Literal["latest", "sequence", "none"]
    # None if the stream reads from a source and takes no HTTP.
    verify: Verify | None
    handshake: Handshake | None = None
    format: Literal["json", "form"] = "json"
    each: Annotated[str, AfterValidator(envelopes.check_each)] | None = None
    volatile: Annotated[Texts, AfterValidator(volatile_rules.check)] = ()
    dead_on_arrival: bool = False
    why: str = ""
    owner: str = ""
    runbook: str = ""
    # Before `fields`, whose validator needs it.
    mask: Annotated[Texts, AfterValidator(masks.check)] = ()
    fields: Fields = Fields()
    keys: key_rules.Named = {}
    version_type: Literal["counter", "time", "text"] = "counter"
    tie_break: Annotated[Texts, AfterValidator(lambda texts: tuple(map(check_expression, texts)))] = ()
    unordered_types: Texts = ()
    projector: str | None = None
    first_version: int = Field(1, ge=0, lt=10**MAX_DIGITS)
    gap_timeout: Duration = timedelta(minutes=5)
    on_gap_timeout: Literal["dead_letter", "skip"] = "dead_letter"
    dedupe_for: Duration | None = None
    retry: Retry = Retry()
    projector_timeout: Duration = timedelta(seconds=10)
    keep_headers: Annotated[Texts, AfterValidator(headers.check_listed)] = ()
    clock_skew: DurationOrOff = timedelta(minutes=1)
    mode: Literal["enforce", "observe"] = "enforce"
    schemas: dict[str, Schema] = {}
    keep_for: Duration | None = None
    max_backlog: int | None = Field(None, ge=1)
    expect_every: Duration | None = None
    fetch: Fetch | None = None
    heads: Heads | None = None
    catch_up: CatchUp | None = None
    # Filled from the file's [destinations] tables.
    destinations: tuple[DestinationPolicy, ...] = Field((), exclude=True)

    @classmethod
    def for_keys(cls, keys: Mapping[str, Any]) -> type["Policy"]:
        """Each registered source adds its key."""
        return _with_source_keys(*sources.registered().values())

    @model_validator(mode="before")
    @classmethod
    def _with_the_presets_defaults(cls, keys: dict[str, Any]) -> dict[str, Any]:
        named = [key for key in sources.registered() if key in keys]
        if len(named) > 1:
            raise Misfit(named[1], f"a stream reads from one source; remove it or {named[0]}")
        if keys.get("dead_on_arrival") is True:
            checks.keys_fit_dead_on_arrival(keys)
            keys = {"ordering": "none", "fields": {}} | keys
        no_http = {"verify": None} if named and "verify" not in keys else {}
        if (name := keys.get("preset")) is None:
            return keys | no_http
        try:
            preset = presets.find(str(name))
            if unknown := preset.places.keys() - DEFAULT_PLACES:
                raise ValueError(f"its field {min(unknown)}: {unknown_key(min(unknown), DEFAULT_PLACES)}")
        except ValueError as error:
            raise Misfit("preset", str(error)) from None
        return preset.under(name, keys) | no_http

    @field_validator("fields")
    @classmethod
    def _over_the_presets_fields(cls, fields: Fields, info: ValidationInfo) -> Fields:
        preset = presets.find(name) if (name := info.data.get("preset")) else None
        if fields.version == "offset" and info.data.get("ordering") != "none":
            named = fields.over(preset).named
            fields = fields.model_copy(update={key: at for key, at in broker.BY_OFFSET.items() if key not in named})
        return fields.over(preset, info.data.get("mask", ()), info.data.get("dead_on_arrival", False))

    @field_validator("keys", mode="before")
    @classmethod
    def _named_places(cls, named: Any, info: ValidationInfo) -> Any:
        return key_rules.check(named, presets.find(name) if (name := info.data.get("preset")) else None)

    @field_validator("projector")
    @classmethod
    def _importable(cls, name: str) -> str:
        if name in BUILT_IN_PROJECTORS:
            return name
        if ":" not in name:
            raise ValueError('write "replace", "merge" or "module:function"')
        return check_function(name, "def project(state, event)")

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        envelopes.check_fits(self)
        checks.check(self)
        volatile_rules.check_fits(self)
        if self.fetch:
            self.fetch.check(self)
        if self.heads:
            self.heads.check(self)
        if self.catch_up:
            self.catch_up.check_fits(self.preset)
            if self.preset == "github" and self.fields.id:
                raise Misfit("catch_up", "GitHub lists its deliveries by their own ids; remove fields.id")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        return digests.without_unused_keys(dump(self))

    @cached_property
    def source(self) -> sources.Source | None:
        return next((value for _, value in self if isinstance(value, sources.Source)), None)

    @property
    def opens_requests(self) -> bool:
        return bool(self.each) or self.format != "json"

    @cached_property
    def compiled_each(self) -> Each | None:
        return Each(self.each, self.places_read) if self.each else None

    @property
    def opens_sns(self) -> bool:
        """Whether a notification in a queue's message is opened unasked. If `each` opens it, it must come whole."""
        return not self.dead_on_arrival and not (self.compiled_each and ("Message",) in self.compiled_each.sources)

    @property
    def consumer_name(self) -> str | None:
        """Names the heartbeat of its consumers, and the alert that opens without one."""
        return f"{self.source.key}:{self.name}" if self.source else None

    @cached_property
    def order(self) -> dict[str, Any]:
        return digests.order_of(self.model_dump(mode="json"))

    @cached_property
    def reading_digest(self) -> int:
        return digests.of_reading(self)

    @cached_property
    def digest(self) -> int:
        return digests.of_rules(self)

    @cached_property
    def runs_users_code(self) -> bool:
        return bool(self.projector_function or any(schema.upcast for schema in self.schemas.values()))

    @property
    def sends_to(self) -> tuple[DestinationPolicy, ...]:
        return () if self.mode == "observe" else self.destinations

    @cached_property
    def keeps_originals(self) -> bool:
        return self.dead_on_arrival or any(one.send == "original" for one in self.destinations)

    @cached_property
    def orders_by_offset(self) -> bool:
        return self.ordering != "none" and ("headers", broker.OFFSET) in self.reads("version")

    @cached_property
    def offsets_topic(self) -> str | None:
        """The one topic whose offsets may be compared as versions."""
        return self.source.offsets_topic if self.source and self.orders_by_offset else None

    @cached_property
    def reads_id_from_headers(self) -> bool:
        return all(path[:1] == ("headers",) for path in self.reads("id"))

    def reads(self, field: str) -> set[tuple[str, ...]]:
        """Every path that this field's value can depend on."""
        return {path for place in self.fields.places[field] for path in place.reads}

    @cached_property
    def indexed_keys(self) -> dict[str, key_rules.Key]:
        return key_rules.in_force(self.name, self.keys, self.sender, [self.preset, self.dead_on_arrival])

    @cached_property
    def trace_key(self) -> key_rules.Key:
        """Every stream has it. It is none of the `indexed_keys`, so it is in no digest and starts no backfill."""
        return key_rules.of_trace(self.name)

    @cached_property
    def is_trace_masked(self) -> bool:
        return key_rules.is_trace_masked(self)

    @cached_property
    def keys_digest(self) -> int:
        """0 for a stream without keys."""
        return digest_of(sorted(key.digest for key in self.indexed_keys.values())) if self.indexed_keys else 0

    def is_key_masked(self, name: str) -> bool:
        return name in self._masked_keys

    @cached_property
    def _masked_keys(self) -> set[str]:
        return key_rules.masked(self)

    @property
    def has_ties(self) -> bool:
        return self.ordering == "latest" and self.version_type != "counter"

    @cached_property
    def sender(self) -> Preset | None:
        return presets.find(self.preset) if self.preset else None

    @cached_property
    def preset_ties(self) -> Ties | None:
        return self.sender.ties if self.sender and self.has_ties else None

    @cached_property
    def stored_headers(self) -> StoredHeaders:
        return StoredHeaders(self)

    def keeps_value_of(self, header: str) -> bool:
        return self.stored_headers.keeps_value_of(header)

    @cached_property
    def places_read(self) -> list[Expression | Derived]:
        """Those of `fields`, `tie_break` and `keys`."""
        places = [*self.tie_breakers, *(place for places in self.fields.places.values() for place in places)]
        return places + [key.place for key in self.indexed_keys.values()]

    @property
    def projector_name(self) -> str | None:
        """None when the stream keeps no projection."""
        return self.projector or (None if self.ordering == "none" else "replace")

    @cached_property
    def projector_function(self) -> Callable[..., Any] | None:
        """None unless the projector is the user's own."""
        return import_function(self.projector) if self.projector and ":" in self.projector else None

    @cached_property
    def tie_breakers(self) -> tuple[Expression, ...]:
        return tuple(map(Expression, self.tie_break))

    def projects(self, version: object, type: str) -> bool:
        """Whether such an event, given an aggregate, touches its projection."""
        if self.ordering == "none":
            return self.projector is not None and not self.is_unordered(type)
        return version is not None

    def is_unordered(self, type: str) -> bool:
        return matches(type, self.unordered_types)


@cache
def _with_source_keys(*kinds: type[sources.Source]) -> type[Policy]:
    keys: dict[str, Any] = {kind.key: (kind | None, None) for kind in kinds}
    return create_model("Policy", __base__=Policy, **keys)
