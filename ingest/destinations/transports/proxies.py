"""Which proxy a request goes through. The variables are read as curl reads them."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from functools import cache
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import SplitResult, quote, unquote, unquote_to_bytes, urlsplit
from urllib.request import getproxies

_DEFAULT_PORTS = {"http": 1080, "https": 443}
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
# To blank a shorter password wherever it occurs would garble the text, and give the password away.
_SHORTEST_BLANKED = 4


class BadProxy(ValueError):
    """Its message holds no part of the variable's value."""


@dataclass(frozen=True)
class Proxy:
    # Without credentials, so that no library's error can quote them.
    url: str
    # `user:password`, percent-encoded as it was written.
    credentials: str = field(default="", repr=False)

    @property
    def token(self) -> str:
        return b64encode(unquote_to_bytes(self.credentials)).decode()

    def redact(self, text: str) -> str:
        """A proxy's error page may quote the request."""
        password = self.credentials.partition(":")[2]
        found = [self.token, self.credentials, *([password] if len(password) >= _SHORTEST_BLANKED else [])]
        forms = {form for one in found if one for form in (one, unquote(one), quote(unquote(one), ""))}
        for form in sorted(forms, key=len, reverse=True):
            text = text.replace(form, "[secret]")
        return text


def request_options(url: str, headers: dict[str, str]) -> dict[str, Any]:
    """Arguments for an aiohttp request. Raises `BadProxy`."""
    if (proxy := proxy_for(url)) is None:
        return {"headers": headers}
    login = {"Proxy-Authorization": f"Basic {proxy.token}"} if proxy.credentials else {}
    # Through a tunnel, the request's own headers reach the receiver.
    if urlsplit(url).scheme == "https":
        return {"proxy": proxy.url, "headers": headers, "proxy_headers": login}
    return {"proxy": proxy.url, "headers": headers | login}


def redact(url: str, text: str) -> str:
    """For the answer to a request that was made."""
    return proxy.redact(text) if text and (proxy := proxy_for(url)) else text


@cache
def proxy_for(url: str) -> Proxy | None:
    target, variables = urlsplit(url), getproxies()
    if any(_is_exempt(target, entry) for entry in re.findall(r"[^,\s]+", variables.get("no", "").lower())):
        return None
    if value := variables.get(target.scheme):
        return _parse(f"{target.scheme}_proxy", value)
    # A SOCKS proxy there is meant for other programs.
    if (value := variables.get("all")) and not value.lower().startswith("socks"):
        return _parse("all_proxy", value)
    return None


def _parse(variable: str, value: str) -> Proxy:
    value = value.strip()
    scheme, rest = (found[1].lower(), value[found.end() :]) if (found := _SCHEME.match(value)) else ("http", value)
    if scheme not in _DEFAULT_PORTS:
        raise BadProxy(f"{variable} must name an http:// or https:// proxy")
    credentials, _, address = rest.rpartition("@")
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port or _DEFAULT_PORTS[scheme]
    except ValueError:
        host, port = None, 0
    if not host:
        raise BadProxy(f"{variable} must have the form [http://][user:password@]host[:port]")
    if credentials and ":" not in credentials:
        credentials += ":"
    return Proxy(f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}", credentials)


def _is_exempt(target: SplitResult, entry: str) -> bool:
    """Whether this entry of `no_proxy` covers the URL. Names are not resolved to match a network."""
    host = (target.hostname or "").rstrip(".")
    if entry in ("*", target.netloc.lower()):
        return True
    try:
        address = ip_address(host)
    except ValueError:
        domain = entry.strip(".")
        return any(f".{name}".endswith(f".{domain}") for name in (host, f"{host}:{target.port}"))
    try:
        return address in ip_network(entry.replace("[", "").replace("]", ""), strict=False)
    except ValueError:
        return False
