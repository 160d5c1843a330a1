"""Shell lines that sign an example request as its sender would. They name the secret, and never hold it."""

import shlex
from typing import NamedTuple

from ingest.streams.signatures import BodySignature, Signature, StandardWebhooks, TimedSignature

_ENCODE = {"hex": r"od -An -vtx1 | tr -d ' \n'", "base64": "openssl base64 -A"}
_NOW = "now=$(date +%s)"


class Signing(NamedTuple):
    # They run first, with the request's body in $body.
    lines: list[str]
    # Shell words.
    headers: list[str]


def signing(signature: Signature, secret: str, message_id: str) -> Signing | None:
    """None for a kind of signature that a user wrote."""
    key = f'-hmac "{secret}"'
    if type(signature) is BodySignature:
        header = shlex.quote(f"{signature.header}: {signature.prefix}") + '"$signature"'
        return Signing([_sign('"$body"', key, signature.algorithm, signature.encoding)], [header])
    if type(signature) is TimedSignature:
        start = shlex.quote(f"{signature.header}: {signature.time_key}=")
        middle = shlex.quote(f"{signature.separator}{signature.signature_key}=")
        line = _sign(f'"$now"{shlex.quote(signature.joiner)}"$body"', key, "sha256", "hex")
        return Signing([_NOW, line], [f'{start}"$now"{middle}"$signature"'])
    if type(signature) is StandardWebhooks:
        decode = f"key=$(printf %s \"{secret}\" | sed 's/^whsec_//' | openssl base64 -d -A | {_ENCODE['hex']})"
        line = _sign(f'"{message_id}.$now.$body"', '-mac HMAC -macopt "hexkey:$key"', "sha256", "base64")
        return Signing([_NOW, decode, line], ['"webhook-timestamp: $now"', '"webhook-signature: v1,$signature"'])
    return None


def _sign(text: str, key: str, algorithm: str, encoding: str) -> str:
    return f"signature=$(printf %s {text} |\n  openssl dgst -{algorithm} {key} -binary | {_ENCODE[encoding]})"
