"""What a preset is made of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ingest.streams.config.masks import MaskPath, overlaps
from ingest.streams.expressions import UNEVALUATED, Expression, Path, parse
from ingest.streams.signatures import Signature
from ingest.values import tracebacks
from ingest.values.errors import Invalid
from ingest.values.exact_json import shorten, storable_text

# `{body, headers}`, as `fields` sees it.
Document = dict[str, Any]
Headers = Mapping[str, str]


class Derived:
    """A field that takes Python to find. It stands where an `Expression` would."""

    body_key = ""

    def __init__(
        self,
        text: str,
        function: Callable[[Document], Any],
        reads: Iterable[str],
        *,
        is_plain: bool = False,
        stands_for: str = "",
    ) -> None:
        """`is_plain` says that the value is one of `reads` as it stands, so that a mask can be cut out of it.

        `stands_for` is a path that, like an expression's own, does not count again as part of the data.
        """
        self.paths: tuple[Path, ...] = Expression(stands_for).paths if stands_for else ()
        self.text, self.is_plain = text, is_plain
        self._find: Callable[[Document], Any] = partial(guarded, text, function)
        self.reads = tuple(path for place in reads for path in Expression(place).reads)

    def find(self, document: Document) -> Any:
        return self._find(document)

    def found_by(self, find: Callable[[Document], Any]) -> "Derived":
        other = copy(self)
        other._find = find
        return other


class Origin:
    """An `origin` whose parts are each found by JMESPath, so that a mask hides just those that it covers."""

    def __init__(self, **places: str) -> None:
        self.places = {name: Expression(text) for name, text in places.items()}

    def __call__(self, document: Document) -> dict[str, Any]:
        return {name: value for name, place in self.places.items() if (value := place.find(document)) is not None}


@dataclass(frozen=True)
class Ties:
    """How to order events of one version. Both rules come after a delete, an operator's choice and `tie_break`."""

    # Each completes "The winner is ...", in the order in which they are tried.
    words: Sequence[str]
    # Values that are compared in turn; higher wins.
    rank: Callable[[Document], Sequence[Any]] | None = None
    # Whether the first event shows that it came after the second. It need not be transitive.
    follows: Callable[[Document, Document], bool] | None = None


@dataclass(frozen=True, kw_only=True)
class Preset:
    title: str
    signature: Signature | None = None
    # For any stream key. They become part of the stream's stored policy, unlike `fields` and `keys` below.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The lists and tables among the defaults that a stream's own add to. It replaces any other.
    added_to: Sequence[str] = ()
    fields: Mapping[str, str | Sequence[str] | Derived] = field(default_factory=dict)
    # The business ids by which its events are found. A stream's own `keys` add to them.
    keys: Mapping[str, str | Derived] = field(default_factory=dict)
    # The places that are tried before and after the `aggregate_id` that a stream names.
    around_own_aggregate: tuple[Derived, Derived] | None = None
    # Whether the event with the lower version, given first, may rightly be the later one. It is then no reset.
    may_be_later: Callable[[Document, Document], bool] | None = None
    ties: Ties | None = None
    # Whether an event's data holds only some of its entity's keys. It is then laid over older data.
    is_partial: Callable[[Document], bool] | None = None
    # Whether an event with an aggregate is invalid without a version that the stream itself names in `fields`.
    requires_version: Callable[[Document], bool] = lambda event: True
    # Which of the sender's shops, accounts or modes an event is from. Messages say so.
    origin: Callable[[Document], Mapping[str, Any]] = lambda event: {}
    # Whether ids can collide between origins. Under `latest`, an event from another than its aggregate's is invalid.
    has_ids_per_origin: bool = False
    # The headers that any function here reads, as lower-case names or fnmatch patterns. Their values are stored.
    headers: Sequence[str] = ()
    # Keys of the body, or paths such as `body.a.b`, that differ between deliveries of one event.
    volatile: Sequence[str] = ()
    # The other places that show what is at a masked path.
    mirrors: Callable[[MaskPath], Iterable[MaskPath]] = lambda path: ()

    # Whether a request with these headers may hold several events.
    is_batch: Callable[[Headers], bool] = lambda headers: False
    # Makes JSON of the stored bytes, each time they are read.
    unwrap: Callable[[bytes, Headers], bytes] = lambda body, headers: body
    # The JSON that `fields` decode from a text in the event, so that intake can count its values too.
    packed: Callable[[Document], bytes] | None = None
    # The headers with which to accept an OPTIONS request, or None to refuse it.
    handshake: Callable[[Headers], Headers | None] = lambda headers: None
    # By event type, the content type and text to answer with in place of the counts.
    replies: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    retries: bool = True

    # What to show in place of an expression among the defaults, by its text.
    words: Mapping[str, str] = field(default_factory=dict)
    # What to enter at the sender, and whether it is the sender who makes the secret.
    setup: Sequence[str] = ()
    issues_secret: bool = False
    # How to get events back that were refused.
    recovery: str = ""
    # An event for the policy page. Fields that are read from a plain path are filled in.
    example: Document = field(default_factory=dict)

    @cached_property
    def places(self) -> dict[str, Expression | Derived]:
        return {name: place if isinstance(place, Derived) else parse(place) for name, place in self.fields.items()}

    def hides_origin(self, name: str, masks: Iterable[MaskPath]) -> bool:
        """Whether that part of an origin may show a masked value. A plain function may have read anything."""
        place = self.origin.places.get(name) if isinstance(self.origin, Origin) else None
        return any(overlaps(mask, path) for mask in masks for path in (place.reads if place else [()]))

    def under(self, name: str, keys: Mapping[str, Any]) -> dict[str, Any]:
        """A stream's keys, with this preset's for those that it leaves out."""
        merged = {"fields": {}, **self.defaults, **keys}
        for key in self.defaults.keys() & keys.keys():
            default, own = self.defaults[key], keys[key]
            if own is False and not isinstance(default, bool):
                del merged[key]
            elif isinstance(default, dict) and isinstance(own, dict):
                merged[key] = _table_over(own, default) if self._merges(key, own, default) else own
            elif key in self.added_to:
                # A stream's tie rules are tried first. Its other paths go last, since repeats are compared by the
                # leading parts of `volatile` too.
                first, last = map(_listed, (own, default) if key == "tie_break" else (default, own))
                merged[key] = [*first, *(one for one in last if one not in first)]
        # These would be refused, with the advice to remove a key that the stream does not have.
        has_ties = merged.get("ordering") == "latest" and merged.get("version_type", "counter") != "counter"
        if "tie_break" not in keys and not has_ties:
            merged.pop("tie_break", None)
        if keys.get("handshake") is False or not keys.keys() & {"verify", "handshake"}:
            merged.pop("handshake", None)
        if self.signature and isinstance(verify := merged.get("verify"), dict):
            merged["verify"] = {"scheme": name} | verify
        return merged

    def _merges(self, key: str, own: Mapping[str, Any], default: Mapping[str, Any]) -> bool:
        if key == "verify" and "scheme" not in own:
            return True
        return key in self.added_to and (key != "verify" or own["scheme"] == default.get("scheme"))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _table_over(own: Mapping[str, Any], default: Mapping[str, Any]) -> dict[str, Any]:
    """TOML has no null, so `false` takes a default away."""
    off = {key for key, value in default.items() if own.get(key) is False and not isinstance(value, bool)}
    return {key: value for key, value in {**default, **own}.items() if key not in off}


def guarded(what: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """A preset's slip makes a dead letter, which can be redriven, and not a failed request."""
    try:
        return function(*arguments)
    except Exception as error:
        cause = str(error) if isinstance(error, Invalid) else tracebacks.describe(error)
        raise Invalid(f"{what} {UNEVALUATED}: {storable_text(shorten(cause, 200))}") from None


def at(value: Any, *path: str) -> Any:
    """What lies at `path`, or None."""
    for name in path:
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return value


def joined(*parts: Any, by: str = "/") -> str | None:
    """An id made of texts and whole numbers. None if a part is missing."""
    return by.join(map(str, parts)) if all(type(part) in (str, int) and part != "" for part in parts) else None


def lookup(value: Any, path: str) -> Any:
    """`at` for a path that is written with dots."""
    return at(value, *path.split("."))
