import gzip
import json
import os
import subprocess

import pytest
from django.db import connection

from ingest.aggregates import baselines
from ingest.deadletters import letters
from tests.support.engine import HISTORY, LATEST, SEQUENCE, TOTAL, event
from tests.support.service import INORDER

PLANTED = 'projector = "tests.rehearsal.planted:{}"'.format
FEE = f'ordering = "none"\n{PLANTED("overdraft_fee")}'
ACCOUNT = [event("a", n, data={"n": -3 if n == 17 else 10}) for n in range(1, 31)]


def test_order_dependent_projector_is_caught_with_two_events(offline, command):
    file = offline(FEE, [*ACCOUNT[:17], event("b", 1), event("b", 2)])
    status, said = command("rehearse", "s", file)
    assert status == 1
    assert 'The smallest example is 2 events of aggregate "a"' in said and '"id":"a-17"' in said
    assert "Order A: #1, #2\nOrder B: #2, #1\n  state.balance: A 7, B 2\n" in said
    assert command("rehearse", "s", file) == (status, said)


@pytest.mark.parametrize("lines", [LATEST, TOTAL, f'ordering = "sequence"\n{PLANTED("overdraft_fee")}'])
def test_sound_streams_pass(offline, command, lines):
    status, said = command("rehearse", "s", offline(lines, [*ACCOUNT, ACCOUNT[3]]))
    assert (status, "30 events of 1 aggregate" in said, "dropping 1 duplicate" in said) == (0, True, True)


@pytest.mark.parametrize(
    ("lines", "events", "status", "words"),
    [
        (f"{LATEST}\n{PLANTED('impure')}", ACCOUNT, 1, "the code is not pure"),
        (LATEST, [event("a", 1), event("a", 1, "other", data={"n": 2})], 1, "#1 version_conflict"),
        (LATEST, [event("a", 1), event("b", 1, "a-1")], 3, 'It has the id of event 1 (id "a-1")'),
        (LATEST, [event("a", 1), event("a", "soon")], 3, 'event 2 (id "a-soon"): version must be a whole number'),
        (SEQUENCE, [event("a", 1), event("a", 2, data={"needs": "\x1b[2J"})], 3, "RuntimeError: \\x1b[2J is missing"),
        (f'ordering = "none"\n{PLANTED("needs_opening")}', ACCOUNT[:3], 3, "Failed in the projector"),
        (f'{SEQUENCE}\nprojector_timeout = "20ms"', [event("a", 1, data={"hang": True})], 3, "stopped early"),
        (SEQUENCE, [event("a", 5000)], 3, '"a" lacks versions 1 to 4999'),
        (LATEST, [], 1, "holds no events"),
    ],
)
def test_it_says_what_is_wrong(offline, command, lines, events, status, words):
    found, said = command("rehearse", "s", offline(lines, events))
    assert (found, words in said) == (status, True), said


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(ACCOUNT, indent=2).encode("utf-16"),
        "\r\n\r\n".join(map(json.dumps, ACCOUNT)).encode("utf-8-sig"),
        gzip.compress(json.dumps(ACCOUNT).encode()),
    ],
    ids=["utf-16", "bom-and-crlf", "gzip"],
)
def test_files_as_people_save_them(offline, command, tmp_path, saved):
    offline(SEQUENCE)
    (tmp_path / "export.json").write_bytes(saved)
    status, said = command("rehearse", "s", tmp_path / "export.json")
    assert (status, "30 events" in said) == (0, True)


def test_a_file_needs_no_server_and_leaves_no_data(offline, tmp_path):
    file = offline(LATEST, ACCOUNT)
    env = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")}
    env |= {"INORDER_DATA": str(tmp_path / "data"), "INORDER_STREAMS": str(tmp_path / "streams.toml")}
    done = subprocess.run([*INORDER, "rehearse", "s", file], env=env, capture_output=True, text=True)
    assert (done.returncode, (tmp_path / "data").exists()) == (0, False), done.stderr


def test_stored_history_is_rehearsed_and_only_read(inbox, command):
    stream = inbox(FEE)
    stream.store(*ACCOUNT)
    stream.work()
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL transaction_read_only = on")
    status, said = command("rehearse", stream.name)
    assert (status, "The smallest example is 2 events" in said) == (1, True)


def test_stored_history_honours_skips_baselines_and_resets(inbox, command):
    stream = inbox('ordering = "sequence"', HISTORY)
    baselines.set_baselines(stream.name, [{"aggregate_id": "b", "version": 50, "state": {"seen": []}}], "tester", "in")
    stream.send(event("a", 1), event("a", 4), event("b", 51), event("b", 52))
    stream.skip("a")
    days = [(1, 1), (2, 2), (1, 9)]
    stream.send(
        *(event("c", n, f"c{day}", data={"n": day}, occurred_at=f"2026-01-0{day}T00:00:00Z") for n, day in days)
    )
    letters.accept_reset(stream.letter().pk, "tester", "restored", None)
    stream.work()
    assert stream.seen("c") == [1, 2, 9]
    status, said = command("rehearse", stream.name)
    assert (status, "7 events of 3 aggregates" in said, "gap" in said) == (0, True, False), said


@pytest.mark.parametrize("ordering", [SEQUENCE, LATEST])
def test_a_redriven_reset_is_no_disagreement(inbox, command, ordering):
    stream = inbox(ordering)
    stream.send(*(event("a", n, occurred_at=f"2026-01-0{day}T00:00:00Z") for n, day in ((1, 5), (2, 1))))
    stream.redrive(stream.letter(reason="version_reset"))
    stream.send(*(event("a", n, occurred_at=f"2026-01-0{n}T00:00:00Z") for n in (3, 4)))
    status, said = command("rehearse", stream.name)
    assert (status, "4 events of 1 aggregate" in said) == (0, True), said
