"""How a stream knows that a request comes from its sender."""

import base64
import hmac
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_serializer, model_validator

from ingest.streams import presets
from ingest.streams.config.problems import Misfit
from ingest.streams.config.secrets import WithSecrets
from ingest.streams.config.tables import Duration, is_url
from ingest.streams.signatures import (
    PLACEHOLDER,
    TOLERANCE,
    Signature,
    StandardWebhooks,
    TemplateSignature,
    Unverified,
    header_bytes,
)
from ingest.values import standard_webhooks

SCHEMES = ("bearer", "basic", "hmac", "ecdsa", "standard-webhooks", "none")
_TEMPLATE_SCHEMES = ("hmac", "ecdsa")
_NEWER_KEYS = ("signed", "timestamp_header", "timestamp_prefix", "url")
_TEMPLATE_KEYS = ("header", "algorithm", "encoding", "prefix", *_NEWER_KEYS)
_PLACEHOLDERS = ("{body}", "{timestamp}", "{url}", "{form}")
_HEADER_NAME = r"^[A-Za-z0-9-]+$"


class Verify(WithSecrets):
    # One of SCHEMES, or the name of a preset.
    scheme: str
    header: str | None = Field(None, pattern=_HEADER_NAME)
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    prefix: str = ""
    signed: str = "{body}"
    timestamp_header: str | None = Field(None, pattern=_HEADER_NAME)
    timestamp_prefix: str = ""
    url: str | None = None
    tolerance: Duration = TOLERANCE

    @field_validator("scheme")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in SCHEMES and not ((name in presets.BUILT_IN or ":" in name) and presets.find(name).signature):
            raise ValueError(f"it must be {', '.join(SCHEMES)}, or a preset that has a signature of its own")
        return name

    @field_validator("signed")
    @classmethod
    def _covers_the_body(cls, signed: str) -> str:
        for part in PLACEHOLDER.split(signed):
            if part not in _PLACEHOLDERS and ("{" in part or "}" in part):
                raise ValueError(f"{part} is unknown; braces may only make {', '.join(_PLACEHOLDERS)}")
        if "{form}" in signed and "{url}" not in signed:
            raise ValueError("{form} needs {url}, which holds the hash of a body that is no form")
        if "{body}" not in signed and "{form}" not in signed:
            raise ValueError("it leaves out {body}, so one signature would pass with any body")
        return signed

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        if not (is_url(url) and url.startswith("http") and url.isascii()) or any(mark in url for mark in "?#@"):
            raise ValueError("write the address that the sender posts to, without a query: https://HOST/in/STREAM")
        return url

    @model_validator(mode="after")
    def _keys_fit_the_scheme(self) -> Self:
        if self.scheme in _TEMPLATE_SCHEMES:
            self._check_template()
        else:
            for key in _TEMPLATE_KEYS:
                if key in self.model_fields_set and (key, self.scheme) != ("header", "bearer"):
                    schemes = '"bearer", "hmac"' if key == "header" else '"hmac"'
                    raise Misfit(key, f'it only has meaning under scheme = {schemes} or "ecdsa"; remove it')
        if "tolerance" in self.model_fields_set and not (self.signature and self.signature.is_timed):
            raise Misfit("tolerance", "this scheme signs no timestamp; remove it")
        return self

    def _check_template(self) -> None:
        if not self.header:
            raise Misfit("header", 'missing; name the header that holds the signature, as in header = "X-Signature"')
        reads_time = [key for key in ("timestamp_header", "timestamp_prefix") if getattr(self, key)]
        if reads_time and "{timestamp}" not in self.signed:
            raise Misfit(reads_time[0], "anyone could change a time that is not signed; put {timestamp} in signed")
        if "{timestamp}" in self.signed and not reads_time:
            raise Misfit(
                "timestamp_header",
                'missing; name the header that holds the time, or for "t=…,v1=…" set timestamp_prefix = "t=" '
                'and prefix = "v1="',
            )
        if self.url and "{url}" not in self.signed:
            raise Misfit("url", "it only has meaning with {url} in signed; remove it")

    @model_validator(mode="after")
    def _secrets_fit_the_scheme(self) -> Self:
        if self.scheme == "none" and self._secrets:
            raise ValueError('scheme "none" checks nothing; remove the secret, or choose another scheme')
        if self.scheme != "none" and not self._secrets:
            raise ValueError("add secret_env (the name of an environment variable) or secret_file (a path)")
        if self.scheme == "basic" and not all(":" in secret for secret in self._secrets):
            raise ValueError('the secret of scheme "basic" must have the form user:password')
        if isinstance(self.signature, StandardWebhooks):
            for secret in self._secrets:
                standard_webhooks.key_from(secret)
        if self.scheme == "ecdsa":
            from ingest.streams.ecdsa import public_key

            for secret in self._secrets:
                public_key(secret)
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """A key that format 1 lacked must not look like a change of policy."""
        unused = {key for key in _NEWER_KEYS if getattr(self, key) == Verify.model_fields[key].default}
        return {key: value for key, value in dump(self).items() if key not in unused}

    @cached_property
    def signature(self) -> Signature | None:
        keys = {key: getattr(self, key) for key in _TEMPLATE_KEYS}
        if self.scheme == "hmac":
            return TemplateSignature(**keys)
        if self.scheme == "ecdsa":
            from ingest.streams.ecdsa import EcdsaSignature

            return EcdsaSignature(**keys)
        if self.scheme == "standard-webhooks":
            return StandardWebhooks()
        return None if self.scheme in SCHEMES else presets.find(self.scheme).signature

    @property
    def proof_header(self) -> str | None:
        """Where the secret or signature comes, if not in Authorization. Its value is never stored."""
        return self.signature.header if self.signature else self.header

    @cached_property
    def _accepted(self) -> tuple[str, ...]:
        """The secrets. A request reads them several times, and pydantic is slow to find a private attribute."""
        return self._secrets

    def check_headers(self, headers: Mapping[str, str]) -> Callable[[bytes], None]:
        """Gives the check that remains for the body. Both raise `Unverified`."""
        if signature := self.signature:
            claim = signature.claim(headers)
            return lambda body: signature.check(claim, body, self._accepted, self.tolerance)
        if self.header:
            self._check_token(self.header, headers)
        elif self.scheme != "none":
            self._check_authorization(headers)
        return lambda body: None

    def _check_token(self, header: str, headers: Mapping[str, str]) -> None:
        if not (given := header_bytes(headers.get(header.lower(), "")).strip()):
            raise Unverified(f"The request has no {header} header.")
        if not any(hmac.compare_digest(given, secret.encode()) for secret in self._accepted):
            raise Unverified(f"The secret in the {header} header is wrong.")

    def _check_authorization(self, headers: Mapping[str, str]) -> None:
        kind, _, credentials = headers.get("authorization", "").partition(" ")
        if not kind:
            raise Unverified("The request has no Authorization header.")
        if kind.lower() != self.scheme:
            raise Unverified(f"The Authorization header does not start with {self.scheme.title()}.")
        given = header_bytes(credentials).strip()
        wanted = [secret.encode() for secret in self._accepted]
        if self.scheme == "basic":
            wanted = [base64.b64encode(secret) for secret in wanted]
        if not any(hmac.compare_digest(given, secret) for secret in wanted):
            raise Unverified("The credentials in the Authorization header are wrong.")

    def is_revealed_by(self, text: str) -> bool:
        """Very short secrets are passed over: they turn up in any text by chance."""
        return any(secret == text or (len(secret) >= 12 and secret in text) for secret in self._accepted)
