import pytest

from ingest.aggregates import baselines, corrections, gap_actions, gaps, verdicts
from ingest.completeness.heads import comparison, upkeep
from ingest.completeness.heads.comparison import Head, compare
from ingest.deadletters import letters
from ingest.deadletters.selection import Selection
from ingest.erasure import erasures
from ingest.models import Gap, OperatorDecision, Task
from ingest.models.aggregates import Check
from ingest.retention import streams
from ingest.store import heads as stored_heads
from ingest.values.errors import BadRequest, Conflict
from tests.support import replays
from tests.support.engine import BY_TIME, EPOCH, LATEST, SEQUENCE, TOTAL, event


def heads(stream, **versions):
    counts = compare(stream.policy, [Head(id, version) for id, version in versions.items()])
    return counts.same, counts.behind, counts.ahead


def missing(stream, of_head=True):
    reports = gaps.describe(gaps.unclosed().filter(stream=stream.name, of_head=of_head))
    return {report.gap.aggregate_id: report.missing for report in reports}


def test_what_is_behind_is_a_gap_until_its_events_come(inbox):
    stream = inbox(SEQUENCE)
    stream.send(event("whole", 1), event("short", 1), event("long", 1), event("long", 2))
    assert heads(stream, whole=1, short=3, unseen=2, long=1, empty=0) == (2, 2, 1)
    assert missing(stream) == {"short": [(2, 3)], "unseen": [(1, 2)]}
    assert verdicts.of_aggregate(stream.name, "unseen").condition == "behind"
    stream.send(event("short", 2), event("unseen", 1), event("unseen", 2))
    assert missing(stream) == {"short": [(3, 3)]}
    assert stream.gap("short").gap.first == 3
    stream.send(event("short", 3))
    assert missing(stream) == {}
    assert stream.seen("short") == [1, 2, 3]


def test_a_head_gap_stands_on_top_of_an_ordinary_one(inbox):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1), event("a", 3))
    assert heads(stream, a=3) == (1, 0, 0)
    assert heads(stream, a=6) == (0, 1, 0)
    assert (missing(stream, of_head=False), missing(stream)) == ({"a": [(2, 2)]}, {"a": [(4, 6)]})
    stream.send(event("a", 2))
    assert (stream.seen("a"), missing(stream, of_head=False), missing(stream)) == ([1, 2, 3], {}, {"a": [(4, 6)]})
    stream.send(event("a", 6))
    assert (missing(stream, of_head=False), missing(stream)) == ({"a": [(4, 5)]}, {})


@pytest.mark.parametrize("on_timeout", ["skip", "dead_letter"])
def test_a_wrong_head_only_times_out(inbox, wait, on_timeout):
    stream = inbox(SEQUENCE, f'gap_timeout = "5m"\non_gap_timeout = "{on_timeout}"')
    stream.send(event("a", 1))
    heads(stream, a=900)
    upkeep.review()
    assert stream.gap("a").gap.state == "open"
    wait(minutes=4)
    heads(stream, a=901)
    wait(minutes=2)
    stream.work()
    upkeep.review()
    assert stream.gap("a").gap.state == "timed_out"
    with pytest.raises(Conflict, match="dismiss"):
        stream.skip("a")
    assert not Selection(stream=stream.name).skippable_gaps().exists()
    stream.send(event("a", 2), event("a", 4))
    assert (stream.event("a-4").state, stream.reasons()) == ("parked", [])
    stream.send(event("a", 3))
    assert stream.seen("a") == [1, 2, 3, 4]
    assert not OperatorDecision.objects.exists() and not Task.objects.exists()
    heads(stream, a=6)
    assert missing(stream) == {"a": [(5, 6)]}
    assert (heads(stream, a=4), missing(stream)) == ((1, 0, 0), {})


def test_a_gap_that_fetching_may_still_fill_does_not_time_out(inbox, wait):
    stream = inbox(SEQUENCE, 'fetch = { url = "http://127.0.0.1:9/{aggregate_id}?from={first}&to={last}" }')
    heads(stream, a=1, b=1)
    Gap.objects.filter(aggregate_id="b").update(fetch_failures=3)
    wait(days=1)
    upkeep.review()
    assert dict(Gap.objects.values_list("aggregate_id", "state")) == {"a": "open", "b": "timed_out"}


def test_a_dismissal_lasts_until_the_head_changes(inbox, prune):
    stream = inbox(SEQUENCE, 'keep_for = "1d"')
    heads(stream, a=5, b=5, c=5)
    gap_actions.dismiss(stream.gap("a").gap.pk, "tester", "a test account")
    prune(days=4)
    counts = compare(stream.policy, [Head("a", 5)])
    assert (counts.behind, counts.dismissed, sorted(missing(stream))) == (1, 1, ["b", "c"])
    assert gap_actions.dismiss_all(stream.name, "tester", "") == 2
    heads(stream, a=6, b=5)
    assert missing(stream) == {"a": [(1, 6)]}


def test_stored_and_decided_versions_are_not_behind(inbox):
    stream = inbox(SEQUENCE)
    stream.send(event("invalid", 1), event("invalid", 3, occurred_at="never"))
    stream.send(event("discarded", 1), event("discarded", 2, occurred_at="never"))
    stream.discard(stream.event("discarded-2"))
    stream.send(event("skipped", 3))
    stream.skip("skipped")
    baselines.set_baselines(stream.name, [{"aggregate_id": "based", "version": 40, "state": {}}], "tester")
    stream.store(event("pending", 1))
    assert heads(stream, discarded=2, skipped=3, based=40, pending=1, invalid=3) == (4, 1, 0)
    assert missing(stream) == {"invalid": [(2, 2)]}


def test_a_wrong_version_that_was_discarded_hides_no_head_below_it(inbox):
    stream = inbox(LATEST)
    stream.send(event("applied", 1), event("applied", 3), event("dead", 1), event("dead", 3, occurred_at="never"))
    corrections.withdraw(stream.event("applied-3").pk, "tester", "wrong")
    stream.discard(stream.event("dead-3"))
    heads(stream, applied=2, dead=2)
    assert missing(stream) == {"applied": [(2, 2)], "dead": [(2, 2)]}


def test_the_clock_closes_a_gap_that_no_batch_saw_fill(inbox):
    stream = inbox(LATEST)
    heads(stream, invalid=2, based=7, lost=1)
    stream.store(event("invalid", 2, occurred_at="never"))
    baselines.set_baselines(stream.name, [{"aggregate_id": "based", "version": 7, "state": {}}], "tester")
    upkeep.review()
    assert list(missing(stream)) == ["lost"]


def test_an_event_that_is_applied_during_a_comparison_closes_its_gap(inbox, monkeypatch):
    stream, standings = inbox(SEQUENCE), stored_heads.standings

    def then_it_comes(*arguments):
        monkeypatch.setattr(stored_heads, "standings", standings)
        found = standings(*arguments)
        stream.send(event("a", 1))
        return found

    monkeypatch.setattr(stored_heads, "standings", then_it_comes)
    assert (heads(stream, a=1), missing(stream)) == ((0, 1, 0), {})


def test_under_latest_only_the_head_is_needed(inbox):
    stream = inbox(LATEST)
    stream.send(event("a", 4), event("gone", 2, deleted=True))
    assert heads(stream, a=10, gone=2, b=3) == (1, 2, 0)
    assert missing(stream) == {"a": [(5, 10)], "b": [(1, 3)]}
    stream.send(event("a", 10), event("b", 4))
    assert missing(stream) == {}


def test_times_and_text_are_read_as_the_stream_reads_them(inbox):
    stream = inbox(BY_TIME)
    stream.send(event("a", "2020-01-01T00:00:00Z"), event(7, "2020-01-01T00:00:00Z"))
    counts = compare(stream.policy, [Head("a", "2020-01-01T01:00:00+01:00"), Head(7, 1577836801), Head("b", "2999")])
    assert (counts.same, counts.behind) == (1, 2)
    [(first, last)] = missing(stream)["7"]
    assert first == last and last.startswith("2020-01-01T00:00:01")
    stream.send(event(7, "2020-01-01T00:00:01Z"))
    assert "7" not in missing(stream)
    text = inbox(LATEST, 'version_type = "text"')
    text.send(event("a", "b"), event("z", "b"))
    assert (heads(text, a="c", z="B"), missing(text)) == ((0, 1, 1), {"a": [("c", "c")]})


def test_a_head_without_an_epoch_is_of_the_latest(inbox):
    stream = inbox(SEQUENCE, EPOCH)
    stream.send(*(event(id, 1, epoch=2) for id in "abc"))
    counts = compare(stream.policy, [Head("a", 2), Head("b", 9, epoch=1), Head("c", 2, epoch="3")])
    assert (counts.behind, counts.ahead) == (2, 1)
    assert [stream.gap(id).holes for id in "ac"] == [[(2, 2, 2)], [(3, 1, 2)]]


def test_a_head_follows_an_accepted_reset(inbox):
    stream = inbox(SEQUENCE)
    stream.send(*(event("a", n, occurred_at=f"2020-01-0{n}T00:00:00Z") for n in (1, 2, 3)))
    stream.send(event("a", 1, "again", data={"new": 1}, occurred_at="2020-06-01T00:00:00Z"))
    letters.accept_reset(stream.letter().pk, "tester")
    stream.work()
    for head in (Head("a", 2), Head("a", 2, epoch=0)):
        assert compare(stream.policy, [head]).behind == 1
        assert stream.gap("a").holes == [(1, 2, 2)]


def test_bad_items_are_counted_and_named(inbox):
    stream = inbox(SEQUENCE, "first_version = 5")
    counts = compare(stream.policy, [Head("a", "6"), Head(None, 5), Head("b", 3), Head("c\0", 5), Head("d", 5, [])])
    assert (counts.behind, counts.invalid, missing(stream)) == (1, 4, {"a": [(5, 6)]})
    assert counts.problems[0] == "Item 2: aggregate_id is missing"
    assert "first_version" in counts.problems[1]


def test_a_check_records_what_it_left_out(inbox, monkeypatch, wait):
    monkeypatch.setattr(comparison, "BATCH", 2)
    stream = inbox(LATEST)
    stream.send(*(event(id, 1) for id in "abcd"))
    named = [Head("a", 2), Head("a", 1), Head("a", 1), Head("b", 1), Head("new", 1)]
    assert compare(stream.policy, named, dry_run=True).behind == 2
    assert not Check.objects.exists() and not Gap.objects.exists()
    compare(stream.policy, named)
    assert (Check.objects.get().unlisted, list(missing(stream))) == (2, ["new"])

    def cut_short():
        yield from named
        raise OSError

    with pytest.raises(OSError):
        compare(stream.policy, cut_short())
    assert [bool(check.problem) for check in Check.objects.order_by("pk")] == [False, True]
    wait(days=31)
    upkeep.prune()
    assert Check.objects.get().problem == ""


def test_a_stream_without_versions_refuses_heads(inbox):
    with pytest.raises(BadRequest, match="none"):
        heads(inbox(TOTAL), a=1)


def test_an_erased_aggregate_is_never_behind(inbox):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 1))
    heads(stream, a=3, unseen=2)
    for id in ("a", "unseen"):
        erasures.erase(stream.name, id, "tester", "asked to")
    assert missing(stream) == {}
    assert (heads(stream, a=4, unseen=2), missing(stream)) == ((2, 0, 0), {})
    assert Check.objects.latest("pk").unlisted == 0


def test_heads_outlast_retention_and_a_promotion_but_not_their_stream(inbox, prune):
    stream = inbox(SEQUENCE, 'keep_for = "1d"')
    stream.send(*(event(id, n) for id in "ab" for n in (1, 2)))
    prune(days=4)
    assert stream.events.count() < 4
    assert heads(stream, a=2, b=3) == (1, 1, 0)
    assert replays.promote(replays.replay(stream)).status == "promoted"
    upkeep.review()
    assert (missing(stream), heads(stream, a=2)) == ({"b": [(3, 3)]}, (1, 0, 0))
    inbox.tables.clear()
    inbox(LATEST)
    streams.begin(stream.name, "tester", "done with it")
    list(streams.delete_rows(stream.name))
    assert not Gap.objects.exists() and not Check.objects.exists()
