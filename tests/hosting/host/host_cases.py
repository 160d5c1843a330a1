"""Run inside the example project, by Django's own runner."""

import io
import re
from decimal import Decimal

from django.contrib.auth.signals import user_logged_in
from django.core import checks
from django.core.management import CommandError, call_command, get_commands
from django.template import TemplateDoesNotExist, loader
from django.test import Client, TestCase, modify_settings, override_settings
from django.urls import URLResolver, get_resolver
from shop import billing, samples
from shop.models import Bookmark, User

import ingest
from consoleapp.access import people
from ingest.apply import rounds
from ingest.models import Event, Payload
from ingest.streams import configuration


def paths(patterns, prefix="/"):
    for one in patterns:
        path = prefix + re.sub(r"<[^>]+>", "1", str(one.pattern))
        yield from paths(one.url_patterns, path) if isinstance(one, URLResolver) else [path]


def inorder(*arguments):
    call_command("inorder", *arguments, stdout=io.StringIO())


class Host(TestCase):
    def setUp(self):
        inorder("activate")

    def signed_in(self, role=None, **options):
        user, client = User.objects.create(email=f"{role}@example.com"), Client(**options)
        if role:
            inorder("grant", user.email, role)
        client.force_login(user)
        return client

    def test_every_page_is_closed_with_no_middleware_of_ours(self):
        customer, is_open = self.signed_in(), re.compile(r"/inorder/(in/|static/|healthz|readyz|api/$)")
        ours = [one for one in paths(get_resolver().url_patterns) if one.startswith("/inorder/")]
        self.assertGreater(len(ours), 100)
        for path in (one for one in ours if not is_open.match(one)):
            stranger = self.client.get(path)
            self.assertTrue(stranger.status_code in (401, 405) or stranger["Location"].startswith("/login/"), path)
            self.assertLessEqual({customer.get(path).status_code, customer.post(path).status_code}, {401, 403, 405})
        admin = self.signed_in("admin", enforce_csrf_checks=True)
        self.assertEqual(admin.post("/inorder/streams/stripe/pause").status_code, 403)
        self.assertEqual(admin.get("/inorder/sign-in").status_code, 404)

    def test_pages_and_their_files_work_under_the_prefix(self):
        ingest.accept("stripe", [*samples.shuffled(), b"{"])
        rounds.drain(configuration().streams, 5, 0)
        admin, seen, left = self.signed_in("admin"), {"/"}, {"/inorder/", "/inorder/api/docs"}
        while left:
            seen.add(path := left.pop())
            response = admin.get(path, follow=True)
            self.assertEqual(response.status_code, 200, path)
            if response["Content-Type"].startswith("text/html"):
                self.assertIn("default-src 'none'", response["Content-Security-Policy"])
                self.assertNotRegex(response.text, r'\bIST\b|\b(x|y|height|width)="\d+,\d')
                left |= set(re.findall(r'(?:href|src)="(/[^"?#]*)"', response.text)) - seen
        self.assertLessEqual({"/inorder/static/console/js/live.js", "/inorder/access", "/inorder/dead-letters"}, seen)
        self.assertContains(admin.get("/inorder/streams/stripe"), "/inorder/in/stripe")

    def test_the_hosts_own_pages_and_commands_are_untouched(self):
        ours = {name for name, app in get_commands().items() if app.startswith(("ingest", "consoleapp"))}
        self.assertEqual(ours, {"inorder"})
        self.assertRaises(TemplateDoesNotExist, loader.get_template, "404.html")
        self.assertNotIn("Content-Security-Policy", self.client.get("/login/"))
        user_logged_in.send(User, request=None, user=User.objects.create(email="token@example.com"))

    def test_accounts_and_sign_ins_stay_the_hosts(self):
        admin, viewer = self.signed_in("admin"), self.signed_in("viewer")
        form = {"name": "new@example.com", "password": "a long enough password", "role": "admin"}
        self.assertContains(admin.post("/inorder/access/users", form), "no account named", status_code=400)
        self.assertRaisesMessage(CommandError, "no account named", inorder, "grant", "new@example.com", "admin")
        self.assertRaisesMessage(CommandError, "no stream", inorder, "remove_stream", "nosuch", "--yes")
        people.disable(User.objects.get(email="viewer@example.com").pk, "tester")
        self.assertEqual(viewer.get("/inorder/").status_code, 403)
        self.assertIn("_auth_user_id", viewer.session)

    @override_settings(INORDER_API_TOKEN="a-token")
    @modify_settings(MIDDLEWARE={"append": "django.contrib.auth.middleware.LoginRequiredMiddleware"})
    def test_a_token_passes_the_hosts_demand_for_a_sign_in(self):
        for path in ("/inorder/api/streams", "/inorder/healthz"):
            self.assertEqual(self.client.get(path, headers={"Authorization": "Bearer a-token"}).status_code, 200)

    @override_settings(USE_TZ=False, INORDER_STREAMS=None, MIDDLEWARE=[])
    def test_what_is_missing_fails_a_check_with_a_hint(self):
        found = {error.id for error in checks.run_checks() if error.hint}
        self.assertEqual(found, {"inorder.E002", "inorder.E003", "inorder.E006"})

    def test_accept_takes_dicts_and_bytes(self):
        event = samples.shuffled(1)[0] | {"amount": Decimal("0.10000000000000000001")}
        self.assertEqual(ingest.accept("stripe", event, headers={"X-Request-Id": "r1"}).accepted, 1)
        body = bytes(Payload.objects.get().body)
        self.assertIn(b":0.10000000000000000001", body)
        self.assertEqual(ingest.accept("stripe", body).duplicates, 1)
        receipt = ingest.accept("stripe", iter([body, event, {"no": "id"}]))
        self.assertEqual((receipt.duplicates, receipt.invalid, Event.objects.count()), (2, 1, 2))
        self.assertEqual(ingest.accept("stripe", []).accepted, 0)
        self.assertRaisesMessage(LookupError, "Choose from stripe", ingest.accept, "strip", event)
        self.assertRaisesMessage(TypeError, "not str", ingest.accept, "stripe", "{}")

    def test_an_empty_page_keeps_the_bookmark(self):
        billing.store_fetched(page := samples.shuffled(1))
        billing.store_fetched([])
        self.assertEqual(Bookmark.objects.get().event_id, page[-1]["id"])
