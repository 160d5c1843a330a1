"""Streams with nothing to do cost the clock no statements."""

import psycopg

from ingest.apply import rounds
from ingest.worker import jobs, scheduler
from tests.support.engine import LATEST, SEQUENCE, event


def test_a_tick_takes_as_many_statements_for_more_streams(inbox, monkeypatch):
    def statements_after_adding_two():
        for rules in (LATEST, SEQUENCE):
            inbox(rules, 'keep_for = "30d"').send(event("a", 1))
        sent, execute = [], psycopg.Cursor.execute
        with monkeypatch.context() as patch:
            patch.setattr(psycopg.Cursor, "execute", lambda *given, **more: sent.append(1) or execute(*given, **more))
            scheduler.keep_deadlines()
            for function in (*(work.due for work in jobs.QUEUES.values()), *often):
                function()
        return len(sent)

    often = [task.function for task in scheduler.periodic_tasks() if task.seconds <= 5]
    statements_after_adding_two()
    assert 0 < statements_after_adding_two() == statements_after_adding_two()


def test_gaps_time_out_in_each_stream_that_has_one(inbox, wait):
    streams = [inbox(SEQUENCE, 'gap_timeout = "1m"') for _ in range(4)]
    for stream, version in zip(streams, (2, 1, 2, 2), strict=True):
        stream.send(event("a", version), event("b", version))
    wait(minutes=2)
    scheduler.keep_deadlines()
    rounds.drain({stream.name: stream.policy for stream in streams})
    assert [stream.reasons().count("gap_timeout") for stream in streams] == [2, 0, 2, 2]
