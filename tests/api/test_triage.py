from urllib.parse import quote

import pytest

from ingest.models import AuditEntry
from tests.support import projectors
from tests.support.engine import LATEST, ONE_TRY, SEQUENCE, event

NOTE = {"note": "checked"}


@pytest.mark.parametrize("path", ["streams", "streams/a", "streams/a/aggregates/b", "gaps", "dead-letters"])
def test_api_is_closed_to_strangers(inbox, api, settings, path):
    assert api(path, token="wrong").status_code == 401
    settings.INORDER_API_TOKEN = ""
    assert api(path, token="").status_code == 401


def test_stream_gives_one_count_for_each_state(inbox, api):
    stream = inbox(LATEST)
    stream.send(event("a", 2), event("a", 1), event("a", 1))
    zero = dict.fromkeys(["pending", "retrying", "parked", "dead", "discarded"], 0)
    assert api(f"streams/{stream.name}").json()["counts"] == zero | {"applied": 1, "stale": 1, "duplicates": 1}
    assert api("streams/unknown").status_code == 404


@pytest.mark.parametrize("id", ["a/b é", "100%", "two\nlines", "/", "a?b#c"])
def test_aggregate_by_any_id_with_exact_numbers(inbox, api, id):
    stream = inbox(LATEST)
    path = f"streams/{stream.name}/aggregates/{quote(id, safe='')}"
    assert api(path).status_code == 404
    stream.send(
        b'{"id":"e","aggregate_id":"%s","version":%d,"data":[0.1234567890123456789010]}'
        % (id.encode().replace(b"\n", rb"\n"), 2**70)
    )
    answer = api(path)
    assert (answer.json()["id"], answer.json()["version"], answer.json()["revision"]) == (id, 2**70, 1)
    assert b'"state":[0.1234567890123456789010]' in answer.content


def test_gap_is_listed_and_skipped_once(inbox, api):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1), event("a", 3), event("a", 6), event("held", 1, data={"reject": 1}), event("held", 2))
    [gap] = api(f"gaps?stream={stream.name}").json()["items"]
    assert (gap["aggregate_id"], gap["missing"], gap["waiting"]) == ("a", [[2, 2], [4, 5]], 2)
    assert [api(f"gaps/{id}/skip", NOTE).status_code for id in (gap["id"], gap["id"], 10**30)] == [202, 409, 404]
    stream.work()
    assert stream.seen("a") == [1, 3]
    assert list(AuditEntry.objects.values_list("action", "detail", "note")) == [("skip", "version 2", "checked")]


def test_letters_are_filtered_and_paged(inbox, api):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(*(event(name, 1, data={"reject": True}) for name in "abc"), event("d", 1, data={"needs": "fix"}))
    first = api("dead-letters?reason=validation_failed&limit=2").json()
    second = api(f"dead-letters?reason=validation_failed&limit=2&cursor={first['next']}").json()
    assert ([one["aggregate_id"] for one in first["items"] + second["items"]], second["next"]) == (
        ["c", "b", "a"],
        None,
    )
    assert [one["event_id"] for one in api("dead-letters?aggregate_id=d").json()["items"]] == ["d-1"]
    assert {
        api(f"dead-letters?{query}").status_code
        for query in ("limit=501", "cursor=x", "stream=%00", "stream=typo", "reason=typo")
    } == {422}


def test_redrive_and_discard(inbox, api):
    stream = inbox(SEQUENCE, ONE_TRY)
    stream.send(event("a", 1, data={"needs": "fix"}), event("b", 1, data={"reject": True}))
    fixable, hopeless = (f"dead-letters/{letter.pk}" for letter in stream.events)
    projectors.FIXED.add("fix")
    assert [api(f"{fixable}/redrive", NOTE).status_code for _ in range(2)] == [202, 409]
    assert [api(f"{hopeless}/discard", body).status_code for body in ({"note": " "}, NOTE, NOTE)] == [422, 200, 409]
    stream.work()
    attempts = api(fixable).json()["attempts"]
    assert [(one["outcome"], one["trigger"]) for one in attempts] == [
        ("handler_error", "first"),
        ("applied", "redrive"),
    ]
    assert (api(hopeless).json()["state"], api("dead-letters").json()["items"]) == ("discarded", [])
