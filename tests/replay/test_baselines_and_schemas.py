import pytest

from ingest.aggregates import baselines, corrections
from ingest.streams import ConfigError
from ingest.values.errors import BadRequest, Conflict
from tests.support.engine import LATEST, SEQUENCE, event
from tests.support.replays import diff, replay

SCHEMAS = """
schemas.1 = { note = "In dollars.", upcast = "tests.support.projectors:to_cents" }
schemas.2 = { note = "In cents.", file = "cents.json" }
"""


def baseline(stream, version, aggregate="a"):
    changed = baselines.set_baselines(
        stream.name, [{"aggregate_id": aggregate, "version": version, "state": {"seen": [0]}}], "tester"
    )
    stream.work()
    return changed


def test_baseline_joins_in_mid_history_and_sends_nothing(inbox, receiver, wait):
    stream = inbox(SEQUENCE)
    inbox.configure("destinations.crm", receiver.table(stream.name, 'send = "state"'))
    stream.send(event("a", 5001), event("a", 4998))
    wait(minutes=5)
    stream.work()
    assert [baseline(stream, 5000), baseline(stream, 5000), baseline(stream, 0, "quiet")] == [1, 0, 1]
    stream.send(event("a", 4999))
    assert (stream.seen("a"), stream.counts("stale", "dead"), stream.gap("a")) == ([0, 5001], (2, 0), None)
    assert (diff(replay(stream)), [one.aggregate_id for one in stream.deliveries]) == ({"same": 2}, ["a"])


def test_baseline_behind_the_current_version_refolds(inbox):
    stream = inbox(SEQUENCE)
    stream.send(*(event("a", version) for version in (1, 2, 3)))
    baseline(stream, 2)
    assert (stream.seen("a"), diff(replay(stream))) == ([0, 3], {"same": 1})


def test_mistyped_baseline_can_be_lowered_until_something_builds_on_it(inbox):
    stream = inbox(SEQUENCE)
    baseline(stream, 50_000)
    stream.send(event("a", 5001))
    baseline(stream, 5000)
    assert stream.seen("a") == [0, 5001]
    with pytest.raises(Conflict, match="on top of a higher baseline"):
        baseline(stream, 500)


def test_latest_falls_back_to_its_baseline(inbox):
    stream = inbox(LATEST)
    baseline(stream, 7)
    stream.send(event("a", 7), event("a", 8))
    corrections.withdraw(stream.event("a-8").pk, "tester", "a mistake")
    stream.work()
    assert (stream.seen("a"), stream.aggregate("a").version, diff(replay(stream))) == ([0], 7, {"same": 1})


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"aggregate_id": "b", "version": "x", "state": 1}, 'Baseline 2: version must be a whole number.*found "x"'),
        ({"aggregate_id": "b", "version": 1}, "Baseline 2: state is missing"),
        ({"aggregate_id": "a", "version": 2, "state": 1}, "already has another"),
        ({"aggregateId": "b", "version": 1, "state": 1}, '"aggregateId" is unknown'),
    ],
)
def test_one_wrong_baseline_sets_none(inbox, item, message):
    stream = inbox(SEQUENCE)
    with pytest.raises(BadRequest, match=message):
        baselines.set_baselines(stream.name, [{"aggregate_id": "a", "version": 1, "state": 1}, item], "tester")
    assert stream.aggregate("a") is None


def test_schemas_check_and_upcast(inbox, receiver):
    (inbox.folder / "cents.json").write_text('\ufeff{"properties": {"n": {"type": "integer"}}}')
    stream = inbox(SEQUENCE, SCHEMAS)
    inbox.configure("destinations.crm", receiver.table(stream.name))
    stream.send(event("a", 1, data={"dollars": 4.5}, schema_version=1), event("a", 2, schemaVersion="2"))
    stream.send(event("b", 1, data={"n": 1.5}, schema_version=2), event("c", 1, schema_version=3), event("d", 1))
    stream.deliver()
    assert (stream.seen("a"), receiver.requests[0].message["event"]["data"]) == ([450, 2], {"n": 450})
    assert [letter.error for letter in stream.events.filter(reason="validation_failed")] == [
        'data.n does not fit cents.json: 1.5 is not of type "integer"',
        "schema_version is unknown, found 3; the stream knows 1, 2",
        "schema_version is missing; the stream knows 1, 2",
    ]


@pytest.mark.parametrize(
    ("text", "lines", "message"),
    [
        ('{"type": 5}', 'file = "s.json"', "schemas.1.file: s.json is no usable JSON Schema"),
        ('{"$ref": "https://schemas.invalid/s"}', 'file = "s.json"', "no usable JSON Schema"),
        ("", 'notes = "x"', "schemas.1.notes: unknown key; did you mean note"),
    ],
)
def test_wrong_schema_is_refused(inbox, text, lines, message):
    (inbox.folder / "s.json").write_text(text)
    with pytest.raises(ConfigError, match=message):
        inbox(SEQUENCE, f"schemas.1 = {{ {lines} }}")


def test_taking_back_a_higher_baseline_brings_back_the_events_that_it_covered(inbox):
    stream = inbox(SEQUENCE)
    baseline(stream, 5000)
    stream.send(event("a", 5001), event("a", 5002))
    baseline(stream, 50_000)
    baseline(stream, 5000)
    assert (stream.seen("a"), diff(replay(stream))) == ([0, 5001, 5002], {"same": 1})
