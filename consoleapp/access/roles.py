"""Who is asking, and what they may do. Reading needs a viewer and anything else an operator, unless a view says so."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from django.http import HttpRequest

from consoleapp.models import Member, Role

__all__ = ["Role"]

View = TypeVar("View", bound=Callable[..., Any])


@dataclass(frozen=True)
class Caller:
    # As the audit log names them.
    name: str
    role: Role | None
    # The signed-in user or the token's owner, if there is one.
    user: Any = None


def caller_of(request: HttpRequest) -> Caller:
    """The API's token if there was one, else whoever is signed in."""
    if isinstance(by_token := getattr(request, "auth", None), Caller):
        return by_token
    user = getattr(request, "user", None)
    if user is None or not user.is_authenticated:
        return Caller("", None)
    return Caller(user.get_username(), role_of_user(user), user)


def role_of(request: HttpRequest) -> Role | None:
    return caller_of(request).role


def role_of_user(user: Any) -> Role | None:
    member = membership(user)
    return Role(member.role) if member and user.is_active and not member.disabled else None


def membership(user: Any) -> Member | None:
    """A superuser who was given no role is an admin."""
    member: Member | None = getattr(user, "inorder_member", None)
    return member or (Member(user_id=user.pk, role=Role.ADMIN) if getattr(user, "is_superuser", False) else None)


def may(role: Role | None, needed: Role) -> bool:
    return role is not None and role.rank >= needed.rank


def needs(role: Role) -> Callable[[View], View]:
    """Marks a view for `RoleRequired`, whatever the method."""

    def mark(view: View) -> View:
        view.needed_role = role  # type: ignore[attr-defined]
        return view

    return mark


def needed_for(request: HttpRequest, marked: Role | None) -> Role:
    return marked or (Role.VIEWER if request.method in ("GET", "HEAD") else Role.OPERATOR)


def refusal(role: Role | None, needed: Role) -> str:
    return f"This needs the {needed} role, and " + (f"yours is {role}." if role else "you have none.")


def can(request: HttpRequest) -> dict[str, Any]:
    """For templates. Callables, so that an error page asks the database nothing."""
    return {
        "can": {
            "act": lambda: may(role_of(request), Role.OPERATOR),
            "admin": lambda: may(role_of(request), Role.ADMIN),
            "role": lambda: role_of(request),
        }
    }
