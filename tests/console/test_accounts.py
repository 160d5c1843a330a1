"""Names, passwords and sign-in blocks, from the screen, the API and the command line."""

import re
from io import StringIO

import pytest
from django.contrib.auth import get_user
from django.core.management import CommandError, call_command
from django.test import Client

from consoleapp.hosting import grant
from consoleapp.models import Member, Token
from ingest.models import AuditEntry
from tests.console.pages import submit
from tests.support.people import bearer, person, signed_in

pytestmark = pytest.mark.usefixtures("plans")
PASSWORD, NEW = "a long walk by the sea", "another walk, uphill"


def sign_in(name, password=PASSWORD, browser=None):
    return (browser or Client()).post("/sign-in", {"username": name, "password": password}).status_code


def guess(name, browser=None):
    assert [sign_in(name, "wrong", browser) for _ in range(5)][-1] == 429


def known_browser(*names):
    browser = Client()
    for name in names:
        assert sign_in(name, browser=browser) == 302
        browser.post("/sign-out")
    return browser


def log():
    return list(AuditEntry.objects.order_by("pk").values_list("action", "detail", "note"))


def test_a_stranger_at_the_same_address_locks_out_no_known_browser():
    person("olga", "operator", PASSWORD)
    person("pat", "viewer", PASSWORD)
    shared, pats = known_browser("olga", "pat"), known_browser("pat")
    guess("olga")
    assert sign_in("Olga", browser=shared) == 302
    assert (sign_in("olga"), sign_in("olga", browser=pats)) == (429, 429)


def test_a_known_browser_has_five_tries_of_its_own():
    person("olga", "operator", PASSWORD)
    stolen, own = known_browser("olga"), known_browser("olga")
    guess("olga", stolen)
    assert [sign_in("olga", browser=one) for one in (stolen, own, None)] == [429, 302, 302]


def test_a_device_cookie_of_another_user_or_made_up_is_no_use():
    person("olga", "operator", PASSWORD)
    person("pat", "viewer", PASSWORD)
    [olgas], [pats] = (
        [one for one in known_browser(name).cookies.values() if "device" in one.key] for name in ("olga", "pat")
    )
    guess("olga")
    for value in (pats.value, "made-up"):
        (browser := Client()).cookies[olgas.key] = value
        assert sign_in("olga", browser=browser) == 429


def test_names_that_differ_in_case_are_one_account(admin):
    person("Olga", "operator", PASSWORD)
    again = admin.post("/access/users", {"name": "olga", "password": PASSWORD, "role": "admin"})
    assert (again.status_code, "already a user named Olga" in again.text) == (400, True)
    with pytest.raises(CommandError, match="Olga"):
        call_command("createsuperuser", "--noinput", username="OLGA", email="")
    assert sign_in("olga") == 302
    assert [sign_in(name, "wrong") for name in ("olga", "Olga", "OLGA", "oLga", "olgA")][-1] == 429


def test_a_pair_from_before_still_signs_in(admin):
    for user in (person("Olga", "admin", PASSWORD), person("olga", "viewer", PASSWORD)):
        assert sign_in(user.username, browser=(browser := Client())) == 302
        assert get_user(browser) == user
    assert admin.post("/access/users", {"name": "OLGA", "password": PASSWORD, "role": "admin"}).status_code == 400


@pytest.mark.parametrize("way", ["screen", "api", "command"])
def test_a_reset_ends_sign_ins_lifts_the_block_and_is_audited(admin, monkeypatch, way):
    olga = person("olga", "operator", PASSWORD)
    session, browser = signed_in(olga), known_browser("olga")
    guess("olga")
    guess("olga", browser)
    if way == "screen":
        assert "too short" in submit(admin, f"/access/users/{olga.pk}/password", password="abc").text
        submit(admin, f"/access/users/{olga.pk}/password", password=NEW)
    elif way == "api":
        bearer("admin").post(f"/api/users/{olga.pk}/password", {"password": NEW}, "application/json")
    else:
        monkeypatch.setattr("getpass.getpass", lambda prompt: NEW)
        call_command("changepassword", "Olga", stdout=StringIO())
    assert (sign_in("olga"), sign_in("olga", NEW), sign_in("olga", NEW, browser)) == (200, 302, 302)
    assert session.get("/").status_code == 302
    assert [entry for entry in log() if entry[0] != "create_token"] == [("reset_password", "olga", "")]


def test_an_admin_who_resets_their_own_password_stays_signed_in(admin):
    admin.post(f"/access/users/{get_user(admin).pk}/password", {"password": NEW})
    assert (admin.get("/access").status_code, sign_in("root", NEW)) == (200, 302)


def test_createsuperuser_is_audited():
    call_command("createsuperuser", "--noinput", username="olga", email="", stdout=StringIO())
    assert log() == [("add_user", "olga as admin", "")]
    assert AuditEntry.objects.get().actor.startswith("shell:")


def test_every_change_of_access_takes_a_note(admin):
    submit(admin, "/access/users", name="olga", password=PASSWORD, role="viewer", note="0")
    user = f"/access/users/{Member.objects.get(user__username='olga').pk}"
    for note, change in enumerate(("role", "password", "disable", "enable"), 1):
        submit(admin, f"{user}/{change}", role="operator", password=NEW, note=note)
    admin.post("/access/tokens", {"name": "deploys", "role": "viewer", "note": "5"})
    forms = re.findall(r'<form[^>]*action="/access/.*?</form>', admin.get("/access").text, re.DOTALL)
    assert {'name="note"' in form for form in forms} == {True}
    submit(admin, f"/access/tokens/{Token.objects.get().pk}/revoke", note="6")
    assert [note for _, _, note in log()] == list("0123456")


def test_one_form_does_not_choose_the_role_in_the_other(admin):
    def chosen(page, form):
        return re.findall(r'"(\w+)" selected', re.search(rf'id="{form}-role".*?</select>', page.text, re.DOTALL)[0])

    made = admin.post("/access/tokens", {"name": "deploys", "role": "admin"})
    assert (chosen(made, "user"), chosen(made, "token")) == ([], [])
    refused = admin.post("/access/users", {"name": "olga", "password": "abc", "role": "admin"})
    assert (chosen(refused, "user"), chosen(refused, "token")) == (["admin"], [])


def test_grant_gives_and_changes_a_role(django_user_model):
    django_user_model.objects.create_user("olga")
    for role in ("viewer", "admin", "admin"):
        call_command(grant.Command(), "olga", role, note="on call", stdout=StringIO())
    assert log() == [("add_user", "olga as viewer", "on call"), ("change_role", "olga from viewer to admin", "on call")]
    with pytest.raises(CommandError, match="last admin"):
        call_command(grant.Command(), "olga", "viewer")
