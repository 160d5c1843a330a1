"""The ways in which senders sign a request. Each covers the body as it came, before any decompression."""

import base64
import hmac
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Literal, NamedTuple

from ingest.streams import signed_urls
from ingest.values import durations, standard_webhooks

TOLERANCE = timedelta(minutes=5)
MISTIMED = "The signature is right, but its timestamp is"
PLACEHOLDER = re.compile(r"(\{[^{}]*\})")
# As seconds this is the year 5138, and as milliseconds 1973.
_LEAST_MILLISECONDS = 10**11


class Unverified(Exception):
    """The message is one of a few fixed causes and never repeats what the request held."""


class Claim(NamedTuple):
    """What a request's headers say about its body."""

    signatures: Sequence[str]
    # What was signed ahead of the body.
    lead: str = ""
    signed_at: int | None = None
    # In place of `lead`: from the body, each text that may have been signed.
    texts: Callable[[bytes], Iterable[bytes]] | None = None
    # Where the signatures came, if the scheme has several headers for them.
    header: str = ""


class Signature(ABC):
    # The header that holds it, as the sender spells it.
    header: str
    is_timed = False

    @abstractmethod
    def claim(self, headers: Mapping[str, str]) -> Claim:
        """Raises `Unverified` for a header that is missing or malformed."""

    @abstractmethod
    def sign(self, secret: str, text: bytes) -> str:
        """As `claim` would find it in a genuine request."""

    def is_among(self, given: Sequence[bytes], secret: str, text: bytes) -> bool:
        right = self.sign(secret, text).encode()
        return any(hmac.compare_digest(right, one) for one in given)

    @property
    def why_wrong(self) -> str:
        return "another secret made it, or the body changed"

    def check(self, claim: Claim, body: bytes, secrets: Collection[str], tolerance: timedelta) -> None:
        texts = claim.texts(body) if claim.texts else [header_bytes(claim.lead) + body]
        given = list(map(header_bytes, claim.signatures))
        if not any(self.is_among(given, secret, text) for text in texts for secret in secrets):
            raise Unverified(f"The signature in {claim.header or self.header} is wrong: {self.why_wrong}.")
        # Last, so that this cause is only ever given for the real sender.
        if claim.signed_at is not None and abs(age := time.time() - claim.signed_at) > tolerance.total_seconds():
            raise Unverified(f"{MISTIMED} over {durations.show(tolerance)} {'old' if age > 0 else 'ahead'}.")


@dataclass(frozen=True)
class TemplateSignature(Signature):
    """An HMAC of the text `signed`. The header may list several, and the timestamp too, as in `t=TIME,v1=HEX`."""

    header: str
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    prefix: str = ""
    signed: str = "{body}"
    timestamp_header: str | None = None
    timestamp_prefix: str = ""
    url: str | None = None
    # Between the header's parts. A comma, a semicolon or a space always is.
    separator: str = ","

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_timed", self.is_timed or "{timestamp}" in self.signed)

    def claim(self, headers: Mapping[str, str]) -> Claim:
        timestamp, signed_at = "", None
        signatures = self._parts(headers, self.header, self.prefix)
        if "{timestamp}" in self.signed:
            header = self.timestamp_header or self.header
            timestamp = next(iter(self._parts(headers, header, self.timestamp_prefix)), "")
            number = _seconds(timestamp, header)
            signed_at = number // 1000 if number >= _LEAST_MILLISECONDS else number
        if self.prefix and not signatures:
            raise Unverified(f"The signature in {self.header} does not start with {self.prefix}.")
        if self.encoding == "hex":
            signatures = [one.lower() for one in signatures]
        return Claim(signatures, signed_at=signed_at, texts=lambda body: self._texts(headers, timestamp, body))

    def sign(self, secret: str, text: bytes) -> str:
        mac = hmac.digest(secret.encode(), text, self.algorithm)
        return mac.hex() if self.encoding == "hex" else base64.b64encode(mac).decode()

    @property
    def why_wrong(self) -> str:
        if "{url}" not in self.signed:
            return super().why_wrong
        return "another secret made it, the body changed, or the sender's URL is another (set verify.url)"

    def _parts(self, headers: Mapping[str, str], name: str, prefix: str) -> list[str]:
        listed = _required(headers, name).replace(self.separator, ",")
        return _after(prefix).findall(listed)

    def _texts(self, headers: Mapping[str, str], timestamp: str, body: bytes) -> Iterator[bytes]:
        values, urls = {"{timestamp}": timestamp.encode(), "{body}": body}, [""]
        target = headers.get(signed_urls.TARGET, "")
        if "{url}" in self.signed:
            urls = signed_urls.spellings(self.url, headers.get("host", ""), target)
        if "{form}" in self.signed:
            if (form := signed_urls.form(body, target)) is None:
                return
            values["{form}"] = form
        for url in urls:
            values["{url}"] = header_bytes(url)
            yield b"".join([values.get(part, part.encode()) for part in PLACEHOLDER.split(self.signed)])


class BodySignature(TemplateSignature):
    """An HMAC of the body alone."""


class TimedSignature(TemplateSignature):
    """`t=TIME,v1=HEX[,v1=HEX]`: an HMAC-SHA256 of the Unix time, `joiner` and the body."""

    def __init__(
        self, header: str, time_key: str = "t", signature_key: str = "v1", separator: str = ",", joiner: str = "."
    ) -> None:
        super().__init__(
            header,
            prefix=f"{signature_key}=",
            signed=f"{{timestamp}}{joiner}{{body}}",
            timestamp_prefix=f"{time_key}=",
            separator=separator,
        )
        self.time_key, self.signature_key, self.joiner = time_key, signature_key, joiner


class StandardWebhooks(Signature):
    """https://www.standardwebhooks.com, also under Svix's header names."""

    header = "webhook-signature"
    is_timed = True

    def claim(self, headers: Mapping[str, str]) -> Claim:
        family = "svix" if "svix-signature" in headers and self.header not in headers else "webhook"
        signatures, id, signed_at = (_required(headers, f"{family}-{one}") for one in ("signature", "id", "timestamp"))
        seconds = _seconds(signed_at, f"{family}-timestamp")
        return Claim(signatures.split(), f"{id}.{signed_at}.", seconds, header=f"{family}-signature")

    def sign(self, secret: str, text: bytes) -> str:
        return standard_webhooks.sign(standard_webhooks.key_from(secret), text)


@cache
def _after(prefix: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\s,;]){re.escape(prefix)}([^\s,;]+)")


def _required(headers: Mapping[str, str], name: str) -> str:
    if not (value := headers.get(name.lower(), "").strip()):
        raise Unverified(f"The request has no {name} header.")
    return value


def _seconds(text: str, header: str) -> int:
    if not re.fullmatch("[0-9]{1,15}", text):
        raise Unverified(f"The {header} header holds no Unix time.")
    return int(text)


def header_bytes(text: str) -> bytes:
    """HTTP servers hand them over as Latin-1."""
    return text.encode("latin-1", "replace")
