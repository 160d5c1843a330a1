"""Replays, resets, baselines and policy changes, by API."""

import json
from decimal import Decimal

import pytest

from ingest.models import Replay
from tests.support import projectors
from tests.support.engine import LATEST, SEQUENCE, event
from tests.support.replays import finish

TENFOLD = 'ordering = "sequence"\nprojector = "tests.support.projectors:tenfold"'


def run(api, stream):
    started = api("replays", {"stream": stream.name, "destination": "trial"})
    assert started.status_code == 202
    return f"replays/{finish(Replay.objects.get(pk=started.json()['id'])).pk}"


def every_page(api, path):
    items, cursor = [], ""
    while cursor is not None:
        page = api(f"{path}?limit=2&cursor={cursor}").json()
        items, cursor = items + page["items"], page["next"]
    return items


def test_read_the_diff_promote_and_resend(api, inbox, receiver):
    stream = inbox(SEQUENCE)
    inbox.configure("destinations.crm", receiver.table(stream.name, 'send = "state"'))
    stream.send(*(event(name, 1) for name in ("a", "x1", "x2", "x3")))
    stream.deliver()
    inbox(TENFOLD, name=stream.name)
    replay = run(api, stream)
    assert api(replay).json()["diff"] == {"same": 1, "changed": 3, "only_live": 0, "only_replay": 0}
    stream.send(event("x3", 2))
    rows = every_page(api, f"{replay}/rows")
    assert [(row["aggregate_id"], row["live_has_moved"]) for row in rows] == [
        ("x1", False),
        ("x2", False),
        ("x3", True),
    ]
    assert (rows[0]["live"]["state"], rows[0]["replay"]["state"]) == ({"seen": [1]}, {"seen": [10]})
    assert api(f"{replay}/resend", {"destination": "crm"}).status_code == 409

    assert api(f"{replay}/promote", {}).status_code == 202
    finish(Replay.objects.get())
    assert (api(replay).json()["status"], stream.seen("x3")) == ("promoted", [10, 20])
    assert [api(f"{replay}/{action}", {}).status_code for action in ("promote", "cancel", "drop")] == [409] * 3
    assert api(f"{replay}/resend", {"destination": "crm"}).status_code == 202
    finish(Replay.objects.get())
    assert {one.aggregate_id for one in stream.deliveries.filter(state="pending")} == {"x1", "x2", "x3"}


def test_failures_are_listed_and_refuse_a_promotion(api, inbox):
    stream = inbox(LATEST, 'projector = "tests.support.projectors:history"')
    projectors.FIXED.add("fix")
    stream.send(*(event(name, n, data={"needs": "fix"}) for name in ("b:1", "a") for n in (1, 2, 3)))
    projectors.FIXED.clear()
    replay = run(api, stream)
    failures = every_page(api, f"{replay}/failures")
    assert [one["event_id"] for one in failures] == ["a-1", "a-2", "a-3", "b:1-1", "b:1-2", "b:1-3"]
    assert "fix is missing" in failures[0]["error"]
    assert (api(f"{replay}/failures?cursor=x").status_code, api(f"{replay}/promote", {}).status_code) == (422, 409)
    assert api(f"{replay}/drop", {}).json()["status"] == "dropped"


@pytest.mark.parametrize("wrong", [{"destination": "live"}, {"rate": 0}, {"effects": "nowhere"}, {"efects": "x"}])
def test_a_wrong_replay_is_not_started(api, inbox, wrong):
    assert api("replays", {"stream": inbox(LATEST).name, "destination": "trial"} | wrong).status_code == 422
    assert api("replays").json()["items"] == []


def test_a_reset_is_accepted_at_a_boundary(api, inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 40, occurred_at="2026-01-01T00:00:00Z"), event("a", 1, occurred_at="2026-06-01T00:00:00Z"))
    stream.send(event("a", 2, occurred_at="2026-06-02T00:00:00Z"))
    assert [(gap["waiting"], gap["missing"]) for gap in api("gaps?held=true").json()["items"]] == [(1, [])]
    path = f"dead-letters/{stream.letter().pk}/accept-reset"
    boundaries = ["2026-07-01T00:00:00Z", "2026-05-01T00:00:00", "2026-05-01T00:00:00Z", None]
    assert [api(path, {"boundary": one}).status_code for one in boundaries] == [422, 422, 202, 409]
    stream.send(event("a", 41, occurred_at="2026-04-01T00:00:00Z"))
    assert (stream.state("a"), stream.reasons()) == ({"n": 2}, [])


def test_baselines_keep_their_digits(api, inbox):
    stream = inbox(SEQUENCE)
    path, digits = f"streams/{stream.name}/baselines", "0.10000000000000000000001"
    body = '{"items": [{"aggregate_id": "a", "version": 5000, "state": {"n": DIGITS}}]}'.replace("DIGITS", digits)
    assert [api(path, body).json()["changed"] for _ in range(2)] == [1, 0]
    assert stream.state("a") == {"n": Decimal(digits)}
    assert api(path, body.replace(digits, "NaN")).status_code == 422
    assert api(path, json.dumps({"items": ["x" * 3_000_000]})).status_code == 413


def test_a_policy_change_is_confirmed(api, inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 1))
    inbox(LATEST, 'fields = { version = "body.data.n" }', name=stream.name)
    path = f"streams/{stream.name}"
    assert api(path).json()["policy_changed"] == ["fields.version"]
    assert api(f"{path}/confirm-policy", {}).status_code == 422
    assert api(f"{path}/confirm-policy", {"note": "renamed"}).json()["policy_changed"] == []
