from datetime import datetime
from typing import Any

from django.contrib.auth import get_user_model
from django.http import HttpRequest
from ninja import Query, Router, Schema
from pydantic import Field

from consoleapp.access import people, tokens
from consoleapp.access.roles import Role, caller_of
from consoleapp.api.auth import ADMINS, actor
from consoleapp.api.shapes import ByName, Note, Page, Paging, Text
from consoleapp.models import Token

router = Router(tags=["Access"], auth=ADMINS)


class UserOut(Schema):
    id: str
    name: str
    role: Role
    disabled: bool
    signed_in_at: datetime | None


class NewToken(Note):
    name: str
    role: Role


class NewUser(NewToken):
    password: str = Field("", description="Leave it out for an account that the site already has.")


class NewRole(Note):
    role: Role


class NewPassword(Note):
    password: str


class TokenOut(Schema):
    id: int
    name: str
    role: Role | None = Field(description="Never more than its owner's.")
    owner: str | None
    created_at: datetime
    used_at: datetime | None
    revoked_at: datetime | None


class SecretOut(TokenOut):
    token: str = Field(description="Given this once.")


@router.get("/users", response=Page[UserOut])
def list_users(request: HttpRequest, query: Query[ByName]) -> dict[str, Any]:
    """By name."""
    return query.of(people.everyone(), lambda page: list(map(people.describe, page)), get_user_model().USERNAME_FIELD)


@router.post("/users", response=UserOut)
def add_user(request: HttpRequest, body: NewUser) -> dict[str, Any]:
    return people.describe(people.add(body.name, body.password, body.role, actor(request), body.note))


@router.post("/users/{id}/role", response=UserOut)
def change_role(request: HttpRequest, id: Text, body: NewRole) -> dict[str, Any]:
    people.set_role(id, body.role, actor(request), body.note)
    return people.describe(people.find(id))


@router.post("/users/{id}/password", response=UserOut)
def reset_password(request: HttpRequest, id: Text, body: NewPassword) -> dict[str, Any]:
    """Ends their sign-ins, and lifts their sign-in block."""
    return people.describe(people.reset_password(id, body.password, actor(request), body.note))


@router.post("/users/{id}/disable", response=UserOut)
def disable_user(request: HttpRequest, id: Text, body: Note = Note()) -> dict[str, Any]:
    """Ends their sign-ins and revokes their tokens. The last admin cannot be disabled."""
    people.disable(id, actor(request), body.note)
    return people.describe(people.find(id))


@router.post("/users/{id}/enable", response=UserOut)
def enable_user(request: HttpRequest, id: Text, body: Note = Note()) -> dict[str, Any]:
    people.enable(id, actor(request), body.note)
    return people.describe(people.find(id))


@router.get("/tokens", response=Page[TokenOut])
def list_tokens(request: HttpRequest, query: Query[Paging]) -> dict[str, Any]:
    """Those that have not been revoked."""
    return query.of(tokens.in_use(), lambda page: list(map(_present, page)))


@router.post("/tokens", response=SecretOut)
def create_token(request: HttpRequest, body: NewToken) -> dict[str, Any]:
    """It has the same owner as the token that makes it."""
    token, secret = tokens.create(body.name, body.role, caller_of(request), body.note)
    return _present(token) | {"token": secret}


@router.post("/tokens/{int:id}/revoke", response=TokenOut)
def revoke_token(request: HttpRequest, id: int, body: Note = Note()) -> dict[str, Any]:
    tokens.revoke(id, actor(request), body.note)
    return _present(Token.objects.get(pk=id))


def _present(token: Token) -> dict[str, Any]:
    own = {"role": tokens.role_now(token), "owner": token.owner.get_username() if token.owner else None}
    return {key: getattr(token, key) for key in TokenOut.model_fields} | own
