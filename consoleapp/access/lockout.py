"""Whose wrong passwords count together. A browser that has signed in keeps a device cookie, as OWASP describes.

Its tries are counted apart from unknown browsers', which behind an unlisted proxy all share its address.
"""

import hmac
from collections.abc import Callable
from datetime import timedelta
from hashlib import sha256
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.db.models import Q
from django.http import HttpRequest, HttpResponseBase

Handler = Callable[[HttpRequest], HttpResponseBase]
DEVICE_COOKIE_LASTS = timedelta(days=365)


def counted_as(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """The name under which django-axes counts this try."""
    name = str((credentials or request.POST).get("username") or "")
    device = _device(request, name)
    return f"{name} {device}" if device else name


def lift(name: str) -> None:
    """From every address and device."""
    # By name, since a host project need not have the app.
    attempts = apps.get_model("axes", "AccessAttempt").objects
    attempts.filter(Q(username=name) | Q(username__startswith=f"{name} ")).delete()


def device_cookies(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response, session = get_response(request), request.session
        if response.status_code >= 400 or not (session.accessed and SESSION_KEY in session and session.session_key):
            return response
        # One for each sign-in, so that a stolen session cannot collect fresh tries at the password.
        name, device = request.user.get_username(), _short_hash(session.session_key)
        if request.user.is_authenticated and _device(request, name) != device:
            flags: dict[str, Any] = {"secure": True, "httponly": True, "samesite": "Lax"}
            response.set_signed_cookie(_cookie(name), device, salt=name, max_age=DEVICE_COOKIE_LASTS, **flags)
        return response

    return middleware


def _device(request: HttpRequest, name: str) -> str | None:
    return request.get_signed_cookie(_cookie(name), None, salt=name, max_age=DEVICE_COOKIE_LASTS)


def _cookie(name: str) -> str:
    """One for each user, since people share browsers."""
    return f"inorder_device_{_short_hash(name)}"


def _short_hash(text: str) -> str:
    key = sha256(f"inorder.device{settings.SECRET_KEY}".encode()).digest()
    return hmac.new(key, text.encode(), sha256).hexdigest()[:24]
