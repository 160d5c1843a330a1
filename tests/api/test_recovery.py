import json

import pytest

from ingest.alerts import evaluation
from ingest.operations import runner
from ingest.store import causes
from tests.support.engine import BY_TIME, LATEST, ONE_TRY, SEQUENCE, event

NOTE = {"note": "checked"}
EARLY = "2026-01-01T00:00:00Z"


@pytest.fixture
def broken(inbox):
    stream = inbox(SEQUENCE, ONE_TRY, name="ledger")
    stream.send(*(event(name, 1, data={"reject": True}) for name in "abc"), event("d", 1, data={"needs": "fix"}))
    causes.file()
    return stream


def walk(api, path):
    page = api(f"{path}&limit=1").json()
    items = page["items"]
    while page["next"]:
        page = api(f"{path}&limit=1&cursor={page['next']}").json()
        items += page["items"]
    return items


def test_a_cause_is_noted_and_discarded_in_bulk(broken, api):
    largest, smallest = walk(api, "causes?stream=ledger")
    assert (largest["count"], smallest["count"]) == (3, 1)
    assert api(f"causes/{largest['id']}/note", NOTE).json()["note"] == "checked"
    made = api("operations", {"action": "discard", "filter": {"cause": largest["id"]}}).json()
    assert (made["status"], made["total"], made["preview"]) == ("preview", 3, {"give_up": 3})
    path = f"operations/{made['id']}"
    steps = [("pause", {}), ("start", {}), ("start", NOTE), ("pause", {}), ("start", {})]
    assert [api(f"{path}/{step}", body).status_code for step, body in steps] == [409, 422, 202, 200, 202]
    runner.step()
    assert (api(path).json()["status"], api(path).json()["outcomes"]) == ("done", {"discarded": 3})
    assert api(f"{path}/cancel", {}).status_code == 409
    items = walk(api, f"{path}/items?outcome=discarded")
    assert {item["id"] for item in items} == {one["id"] for one in walk(api, "dead-letters?state=discarded")}
    assert api(f"dead-letters/{items[0]['id']}/restore", {}).json()["state"] == "dead"
    assert [entry["action"] for entry in walk(api, "audit?stream=ledger&text=checked")] == ["start_operation", "note"]


@pytest.mark.parametrize(
    "where",
    [{"steam": "ledger"}, {"stream": "typo"}, {"stream": ""}, {"reason": None}, {"cause": 2**70}, {"ids": "1"}, None],
)
def test_a_filter_that_could_widen_the_set_is_refused(broken, api, where):
    assert api("operations", {"action": "discard", "filter": where}).status_code == 422


def test_no_ids_means_no_letters(broken, api):
    assert api("operations", {"action": "discard", "filter": {"ids": []}}).json()["total"] == 0


def test_edit_keeps_the_bytes_and_an_applied_event_can_be_discarded(broken, api):
    path, payload = f"dead-letters/{broken.event('a-1').pk}/edit", json.dumps(event("a", 1), indent=3)
    assert api(path, NOTE | {"payload": "{"}).status_code == 422
    copy = api(path, NOTE | {"payload": payload}).json()["id"]
    broken.send(event("a", 2))
    assert (api(f"events/{copy}/payload").text, broken.seen("a")) == (payload, [1, 2])
    assert api(f"events/{copy}/discard", NOTE).status_code == 202
    broken.work()
    assert broken.seen("a") == [2]
    assert [one["outcome"] for one in walk(api, f"events/{copy}/attempts?")] == ["discarded", "applied"]


def test_events_are_filtered_and_found(broken, api):
    def ids(query):
        return [one["event_id"] for one in walk(api, f"events?{query}")]

    assert ids("state=dead") == ["d-1", "c-1", "b-1", "a-1"]
    assert (ids("outcome=handler_error"), ids("stream=ledger&aggregate_id=b")) == (["d-1"], ["b-1"])
    assert [one["event_id"] for one in api("search?q=c-1").json()["events"]] == ["c-1"]
    assert api("search?q=c").json()["aggregates"] == [{"stream": "ledger", "id": "c"}]
    assert [one["event_id"] for one in walk(api, "search/payloads?stream=ledger&q=data.needs=fix")] == ["d-1"]


def test_a_tie_is_acknowledged_and_settled(inbox, api):
    stream = inbox(BY_TIME)
    stream.send(event("a", EARLY, "x", data={"n": "free"}), event("a", EARLY, "y", data={"n": "pro"}))
    evaluation.watch()
    [alert] = api("alerts?kind=tie").json()["items"]
    assert [api(f"alerts/{alert['id']}/acknowledge", {}).status_code for _ in range(2)] == [200, 409]
    assert api(f"events/{stream.event('x').pk}/choose", NOTE).status_code == 202
    stream.work()
    evaluation.watch()
    assert (stream.state("a"), api("alerts").json()["items"]) == ({"n": "free"}, [])


def test_a_gap_is_extended_and_a_held_aggregate_listed(broken, api):
    broken.send(event("late", 2), event("a", 2))
    [gap], [held] = api("gaps").json()["items"], api("gaps?held=true").json()["items"]
    assert held["holder"] == broken.event("a-1").pk
    assert api(f"gaps/{gap['id']}/extend", {"by": "soon"}).status_code == 422
    assert api(f"gaps/{gap['id']}/extend", {"by": "1h"}).json()["deadline"] > gap["deadline"]
    assert api("operations", {"action": "extend", "filter": {}, "extend_by": "1h"}).json()["preview"] == {"extend": 1}


def test_a_paused_stream_only_stores(inbox, api):
    stream = inbox(LATEST)
    assert api(f"streams/{stream.name}/pause", {}).json()["paused_at"]
    stream.send(event("a", 1))
    assert stream.state("a") is None
    api(f"streams/{stream.name}/resume", {})
    stream.work()
    assert stream.state("a") == {"n": 1}


def test_a_policy_is_exported_and_tried(broken, api):
    assert api("streams/ledger/policy.md").text.startswith("# ledger")
    assert [one["policy"]["ordering"] for one in api("streams/ledger/policies").json()["items"]] == ["sequence"]
    tried = api("streams/ledger/try", {"payload": '{"id": "e", "aggregate_id": "a"}'}).json()
    assert (tried["fields"][0]["place"], tried["error"][:18]) == ("body.id", "version is missing")


def test_a_group_of_alerts_is_acknowledged(inbox, api):
    inbox(BY_TIME).send(*(event(name, EARLY, name + id, data={"n": id}) for name in "abc" for id in "xy"))
    evaluation.watch()
    _, middle, _ = api("alerts").json()["items"]
    assert api(f"alerts/{middle['id']}/acknowledge-group", {}).json() == {"acknowledged": 2}


def test_users_and_tokens(db, api):
    user = api("users", {"name": "grace", "password": "a long walk by the sea", "role": "operator"}).json()
    assert api(f"users/{user['id']}/disable", {}).json()["disabled"]
    assert api(f"users/{user['id']}/role", {"role": "viewer"}).json()["role"] == "viewer"
    assert api("users/nobody/enable", {}).status_code == 404
    made = api("tokens", {"name": "graphs", "role": "viewer"}).json()
    assert made["token"] not in api("tokens").text
    assert api("health", token=made["token"]).status_code == 200
    api(f"tokens/{made['id']}/revoke", {})
    assert api("health", token=made["token"]).status_code == 401
