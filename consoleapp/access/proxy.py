"""Behind a TLS proxy: who the client is, and where plain HTTP is allowed."""

import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect

Handler = Callable[[HttpRequest], HttpResponseBase]


def client_address(request: HttpRequest) -> str | None:
    """Each trusted proxy added the last address in X-Forwarded-For. The client wrote those before it."""
    client, claims = _address(request.META.get("REMOTE_ADDR", "")), request.headers.get("X-Forwarded-For", "")
    for claim in reversed(claims.split(",")):
        if not (client and any(client in proxies for proxies in settings.INORDER_PROXIES) and _address(claim)):
            break
        client = _address(claim)
    return str(client) if client else None


def https_for_public_names(get_response: Handler) -> Handler:
    """Django's redirect and secure cookies are all or nothing, and would break plain HTTP on loopback."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        name = re.sub(r"\.?(:\d+)?$", "", request.get_host().lower())
        is_local = name == "localhost" or bool((address := _address(name)) and address.is_loopback)
        if not (request.is_secure() or is_local) and _is_public(name):
            return HttpResponseRedirect(f"https://{request.get_host()}{request.get_full_path()}", preserve_request=True)
        response = get_response(request)
        if is_local:  # it would hold for every other site on this machine
            del response["Strict-Transport-Security"]
        if not request.is_secure():
            for cookie in response.cookies.values():
                cookie["secure"] = ""
        return response

    return middleware


def _is_public(name: str) -> bool:
    """INORDER_HOSTS takes the patterns of ALLOWED_HOSTS: `*`, and a leading dot for a domain with its subdomains."""
    patterns = [pattern.lower() for pattern in settings.INORDER_HOSTS]
    return any(one in ("*", name) or (one.startswith(".") and f".{name}".endswith(one)) for one in patterns)


def _address(text: str) -> IPv4Address | IPv6Address | None:
    text = text.strip()
    # Some proxies add the client's port.
    bare = text[1:].partition("]")[0] if text.startswith("[") else text.split(":")[0] if text.count(":") == 1 else text
    try:
        address = ip_address(bare)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
