"""Resending all state goes on in the background, through whatever is deployed meanwhile."""

from ingest.destinations import actions, sender
from ingest.streams import configuration
from tests.support.engine import LATEST, event

STATE = 'send = "state"'


def test_process_with_an_older_policy_leaves_the_resend_alone(inbox, receiver):
    stream = inbox(LATEST)
    stream.send(event("a", 1), event("b", 1))
    inbox.configure("destinations.crm", receiver.table(stream.name, STATE, 'aggregates = "a"'))
    older = configuration()
    inbox.configure("destinations.crm", receiver.table(stream.name, STATE))
    actions.resend_state("crm", "tester")
    sender.exchange(older, "crm", [])
    stream.deliver()
    assert sorted(request.message["aggregate_id"] for request in receiver.requests) == ["a", "b"]


def test_destination_that_returns_to_an_observed_stream_is_sent_nothing(inbox, receiver):
    stream = inbox(LATEST, 'mode = "observe"')
    inbox.configure("destinations.crm", table := receiver.table(stream.name, STATE))
    del inbox.tables["destinations.crm"]
    inbox(LATEST, 'mode = "observe"', name=stream.name).send(event("a", 1))
    inbox.configure("destinations.crm", table)
    stream.deliver()
    assert (stream.deliveries.count(), receiver.requests) == (0, [])


def test_resend_ends_when_its_stream_is_only_observed(inbox, receiver):
    stream = inbox(LATEST)
    stream.send(event("a", 1))
    inbox.configure("destinations.crm", receiver.table(stream.name, STATE))
    actions.resend_state("crm", "tester")
    inbox(LATEST, 'mode = "observe"', name=stream.name).deliver()
    assert (stream.deliveries.count(), receiver.requests) == (0, [])
