"""Requests that share a commit. Storing is real; the committer's thread is steered by holding it up."""

import asyncio
import json
import threading

import pytest
from django.db import DataError, OperationalError, connection
from django.utils import timezone

from ingest.inbox import accept, group_commit
from ingest.inbox.accept import receipt, store_without_waking
from ingest.inbox.reader import read_request
from ingest.store import wake
from tests.support.engine import TOTAL, event
from tests.support.service import eventually

pytestmark = pytest.mark.django_db(transaction=True)

ALONE = "must try alone"


class Site:
    """A committer that is busy with a first request until `go_on`."""

    def __init__(self, stream, loop):
        self.stream, self.loop, self.groups, self.faults = stream, loop, [], {}
        self.committer, self.is_free = group_commit.Committer(), threading.Event()
        self.committer.start()

    def store(self, requests):
        self.groups.append(versions := [one.event.version for _, arrivals in requests for one in arrivals])
        try:
            if versions == [0]:
                assert self.is_free.wait(20)
            for version in self.faults.keys() & versions:
                raise self.faults[version]
            store_without_waking(requests)
        finally:
            connection.close()

    def post(self, version, stream=None):
        policy = (stream or self.stream).policy
        arrivals = read_request(policy, [json.dumps(event("s", version)).encode()], {}, timezone.now())

        async def accepted():
            return receipt(arrivals).accepted if await self.committer.store(policy, arrivals) else ALONE

        return asyncio.run_coroutine_threadsafe(accepted(), self.loop)

    def together(self, *versions):
        answers = [self.post(version) for version in versions]
        eventually(lambda: len(self.committer._waiting), len(versions))
        assert not any(answer.done() for answer in answers)
        self.is_free.set()
        return answers


@pytest.fixture
def site(inbox, monkeypatch):
    monkeypatch.setattr(group_commit, "_PATIENCE_SECONDS", 20)
    site = Site(inbox(TOTAL), loop := asyncio.new_event_loop())
    monkeypatch.setattr(group_commit, "store_without_waking", site.store)
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    first = site.post(0)
    eventually(lambda: site.groups)
    yield site
    site.is_free.set()
    first.result(20)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_each_gets_its_own_answer(site):
    answers = [answer.result() for answer in site.together(0, 1, 2, 2)]
    assert (answers[:2], sorted(answers[2:]), list(map(len, site.groups))) == ([0, 1], [0, 1], [1, 4])


def test_group_of_several_streams_wakes_the_workers_once(site, inbox, monkeypatch):
    woken, others = [], [inbox(TOTAL) for _ in range(2)]
    monkeypatch.setattr(wake, "now", lambda _, stream: woken.append(stream))
    answers = [site.post(1, stream) for stream in others]
    eventually(lambda: len(site.committer._waiting), 2)
    site.is_free.set()
    assert ([answer.result(20) for answer in answers], woken) == ([1, 1], [site.stream.name, others[0].name])
    assert site.groups == [[0], [1, 1]]


def test_streams_that_forget_ids_differently_share_no_statement(site, inbox):
    streams = [site.stream, inbox(TOTAL, 'dedupe_for = "7d"'), inbox(TOTAL)]
    answers = [site.post(version, stream) for version, stream in enumerate(streams, 1)]
    eventually(lambda: len(site.committer._waiting), 3)
    site.is_free.set()
    assert ([answer.result(20) for answer in answers], site.groups) == ([1, 1, 1], [[0], [1, 3], [2]])
    assert [stream.event(f"s-{n}").id_expires for n, stream in enumerate(streams, 1)] == [False, True, False]


def test_after_a_crowd_it_waits_for_as_many_again(site, monkeypatch):
    monkeypatch.setattr(group_commit, "_LINGER_SECONDS", 20)
    answers = site.together(1, 2)
    eventually(lambda: site.committer._wanted, 3)
    assert [answer.result() for answer in [*answers, site.post(3)]] == [1, 1, 1]
    assert list(map(len, site.groups)) == [1, 3]


def test_when_postgresql_refuses_one_each_must_try_alone(site):
    site.faults[2] = DataError()
    assert [answer.result() for answer in site.together(1, 2, 3)] == [ALONE] * 3
    assert site.stream.events.count() == 1


def test_fault_after_the_first_commit_leaves_new_events_accepted(site, inbox, monkeypatch):
    def fail(policy, contested):
        raise DataError

    (other := inbox(TOTAL)).store(event("s", 1, data={"n": 9}))
    monkeypatch.setattr(accept, "still_different", fail)
    answers = [site.post(1), site.post(1, other)]
    eventually(lambda: len(site.committer._waiting), 2)
    site.is_free.set()
    assert [answer.result(20) for answer in answers] == [1, ALONE]


def test_outage_fails_all_without_a_second_wait(site):
    site.faults[2] = OperationalError()
    assert [answer.exception() for answer in site.together(1, 2)] == [site.faults[2]] * 2
    assert (len(site.groups), site.stream.events.count()) == (2, 1)


def test_commit_that_is_stuck_holds_up_nobody_else(site, monkeypatch):
    monkeypatch.setattr(group_commit, "_PATIENCE_SECONDS", 0.01)
    assert (site.post(1).result(), site.stream.events.count()) == (ALONE, 0)
