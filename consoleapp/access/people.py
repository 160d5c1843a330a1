"""Adding users, changing their roles and passwords, and disabling them. The screen and the API both come here."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.forms import BaseUserCreationForm
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from django.forms import modelform_factory
from django.utils import timezone

from consoleapp.access import lockout
from consoleapp.access.roles import membership, role_of_user
from consoleapp.models import Member, Role, Token
from ingest import audit
from ingest.apps import is_hosted
from ingest.db import sql
from ingest.values.errors import BadRequest, Conflict, NotFound
from ingest.values.exact_json import is_storable


def everyone() -> QuerySet[Any]:
    """Of the site's users, those who have or had a way into the console."""
    model = get_user_model()
    known = Q(inorder_member__isnull=False) | (Q(is_superuser=True) if hasattr(model, "is_superuser") else Q())
    return model._default_manager.filter(known).select_related("inorder_member").order_by(model.USERNAME_FIELD)


def with_name(name: str) -> QuerySet[Any]:
    """The accounts that have this name, in any case."""
    model = get_user_model()
    return model._default_manager.filter(**{f"{model.USERNAME_FIELD}__iexact": model.normalize_username(name)})


def named(name: str) -> Any:
    """The account that this name means, or None. Case counts where two differ only by it, and in a host project."""
    if not is_storable(name):
        return None
    model = get_user_model()
    exact = model._default_manager.filter(**{model.USERNAME_FIELD: name}).first()
    if exact or is_hosted():
        return exact
    return found[0] if len(found := list(with_name(name)[:2])) == 1 else None


def describe(user: Any) -> dict[str, Any]:
    member = membership(user)
    assert member
    about = {"id": str(user.pk), "name": user.get_username(), "signed_in_at": user.last_login}
    return about | {"role": member.role, "disabled": role_of_user(user) is None}


def creation_form() -> Any:
    model = get_user_model()
    return modelform_factory(model, BaseUserCreationForm, fields=[model.USERNAME_FIELD])


def lock_accounts() -> None:
    """Without the lock, two admins could each remove the other, and two browsers could each make the first admin."""
    sql.lock("access")


@transaction.atomic
def add(name: str, password: str, role: Role, actor: str, note: str = "") -> Any:
    """A user whom the site already has only gets the role, and keeps their password."""
    lock_accounts()
    model = get_user_model()
    if not is_storable(name + password):
        raise BadRequest("A name or password must not hold NUL.")
    if user := named(name):
        if membership(user):
            raise Conflict(f"There is already a user named {user.get_username()}.")
        if password:
            raise BadRequest(f"{name} already has an account here. Leave the password empty to give it a role.")
    elif is_hosted():
        raise BadRequest(f"This site has no account named {name}. Accounts are made outside the console.")
    elif other := with_name(name).first():
        raise Conflict(f"There is already a user named {other.get_username()}.")
    else:
        form = creation_form()({model.USERNAME_FIELD: name, "password1": password, "password2": password})
        if not form.is_valid():
            labels = {model.USERNAME_FIELD: "Name", "password2": "Password"}
            problems = (f"{labels.get(key, key)}: {' '.join(map(str, errors))}" for key, errors in form.errors.items())
            raise BadRequest(" ".join(one for one in problems if not one.startswith("password1")))
        user = form.save()
    Member.objects.create(user=user, role=role)
    audit.record(actor, "add_user", audit.check_note(note), detail=f"{user.get_username()} as {role}")
    return user


def set_role(pk: str, role: Role, actor: str, note: str = "") -> None:
    with _changing(pk) as (user, member):
        if member.role == role:
            raise Conflict(f"{user.get_username()} already has that role.")
        detail, member.role = f"{user.get_username()} from {member.role} to {role}", role
        audit.record(actor, "change_role", audit.check_note(note), detail=detail)


@transaction.atomic
def reset_password(pk: str, password: str, actor: str, note: str = "") -> Any:
    """Ends their sign-ins, and lifts their sign-in block. Their tokens stay."""
    if is_hosted():
        raise BadRequest("This site's passwords are changed outside the console.")
    user = find(pk)
    if not is_storable(password):
        raise BadRequest("A password must not hold NUL.")
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise BadRequest(" ".join(error.messages)) from None
    user.set_password(password)
    user.save(update_fields=["password"])
    record_password_reset(user, actor, note)
    return user


def record_password_reset(user: Any, actor: str, note: str = "") -> None:
    """Also lifts the block: the wrong tries were at another password."""
    audit.record(actor, "reset_password", audit.check_note(note), detail=user.get_username())
    lockout.lift(user.get_username())


def disable(pk: str, actor: str, note: str = "") -> None:
    """Ends their sign-ins and revokes their tokens. Enabling them again brings back neither."""
    with _changing(pk) as (user, member):
        if member.disabled:
            raise Conflict(f"{user.get_username()} is already disabled.")
        member.disabled, member.signed_out_at = True, timezone.now()
        Token.objects.filter(owner=user, revoked_at=None).update(revoked_at=member.signed_out_at)
        audit.record(actor, "disable_user", audit.check_note(note), detail=user.get_username())


def enable(pk: str, actor: str, note: str = "") -> None:
    with _changing(pk) as (user, member):
        if not user.is_active:
            raise Conflict(f"The account of {user.get_username()} was switched off outside the console.")
        if not member.disabled:
            raise Conflict(f"{user.get_username()} is not disabled.")
        member.disabled = False
        audit.record(actor, "enable_user", audit.check_note(note), detail=user.get_username())


def find(pk: str) -> Any:
    try:
        return everyone().get(pk=pk)
    except (get_user_model().DoesNotExist, ValueError, ValidationError):
        raise NotFound("There is no such user.") from None


@contextmanager
def _changing(pk: str) -> Iterator[tuple[Any, Member]]:
    with transaction.atomic():
        lock_accounts()
        user = find(pk)
        member, was_admin = membership(user), role_of_user(user) == Role.ADMIN
        assert member
        yield user, member
        member.save()
        if was_admin and Role.ADMIN not in map(role_of_user, everyone()):
            raise Conflict(f"{user.get_username()} is the last admin. Make someone else an admin first.")
