"""The access screen: users and API tokens."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from consoleapp.access import people, tokens
from consoleapp.access.roles import Role, caller_of, may, needs, role_of_user
from consoleapp.ui.screens import Screen, screen
from ingest.values.errors import BadRequest, Conflict


@needs(Role.ADMIN)
@screen
def access(screen: Screen) -> HttpResponse:
    return _show(screen.request)


@needs(Role.ADMIN)
@require_POST
@never_cache
@sensitive_post_parameters("password")
def add_user(request: HttpRequest) -> HttpResponse:
    name, password = request.POST.get("name", "").strip(), request.POST.get("password", "")
    try:
        user = people.add(name, password, _role(request), caller_of(request).name, _note(request))
    except (BadRequest, Conflict) as error:
        return _show(request, 400, user_problem=error, user_form=request.POST)
    messages.success(request, f"{user.get_username()} can now sign in.")
    return redirect("console:access")


@needs(Role.ADMIN)
@require_POST
def set_role(request: HttpRequest, pk: str) -> HttpResponse:
    return _do(request, lambda *by: people.set_role(pk, _role(request), *by), "The role is changed.")


@needs(Role.ADMIN)
@require_POST
@sensitive_post_parameters("password")
def reset_password(request: HttpRequest, pk: str) -> HttpResponse:
    def reset(actor: str, note: str) -> None:
        user = people.reset_password(pk, request.POST.get("password", ""), actor, note)
        if user == request.user:
            update_session_auth_hash(request, user)

    return _do(request, reset, "The password is reset. Earlier sign-ins have ended, and any sign-in block is lifted.")


@needs(Role.ADMIN)
@require_POST
def disable(request: HttpRequest, pk: str) -> HttpResponse:
    return _do(request, partial(people.disable, pk), "Disabled. Their sign-ins and tokens have ended.")


@needs(Role.ADMIN)
@require_POST
def enable(request: HttpRequest, pk: str) -> HttpResponse:
    return _do(request, partial(people.enable, pk), "Enabled. They can sign in again.")


@needs(Role.ADMIN)
@require_POST
@never_cache
def create_token(request: HttpRequest) -> HttpResponse:
    """Answers with the page itself: after a redirect, the secret would have to wait in the session."""
    try:
        token, secret = tokens.create(request.POST.get("name", ""), _role(request), caller_of(request), _note(request))
    except (BadRequest, Conflict) as error:
        return _show(request, 400, token_problem=error, token_form=request.POST)
    return _show(request, made=token, secret=secret)


@needs(Role.ADMIN)
@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    return _do(request, partial(tokens.revoke, pk), "The token is revoked.")


def _show(request: HttpRequest, status: int = 200, **context: Any) -> HttpResponse:
    in_use = [(token, tokens.role_now(token)) for token in tokens.in_use().order_by("name")]
    owners = [token.owner_id for token, _ in in_use]
    response = Screen(request).show(
        "access/access",
        "access",
        people=[
            people.describe(user) | {"is_you": user == request.user, "tokens": owners.count(user.pk)}
            for user in people.everyone()
        ],
        tokens=in_use,
        roles=Role.choices,
        has_first_token=bool(getattr(settings, "INORDER_API_TOKEN", "")),
        **context,
    )
    response.status_code = status
    return response


def _role(request: HttpRequest) -> Role:
    if (name := request.POST.get("role", "")) not in Role.values:
        raise BadRequest(f"Choose a role: {', '.join(Role.values)}.")
    return Role(name)


def _note(request: HttpRequest) -> str:
    return request.POST.get("note", "")


def _do(request: HttpRequest, change: Callable[[str, str], None], done: str) -> HttpResponse:
    try:
        change(caller_of(request).name, _note(request))
    except (BadRequest, Conflict) as error:
        messages.warning(request, f"Nothing was changed. {error}")
    else:
        messages.success(request, done)
    still_admin = may(role_of_user(people.find(str(request.user.pk))), Role.ADMIN)
    return redirect("console:access" if still_admin else "console:overview")
