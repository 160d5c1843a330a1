"""`latest`: the highest version wins. Each event is a whole snapshot, unless it is a `partial` one."""

from itertools import takewhile

from ingest.ordering import counters, partial, resets, ties
from ingest.ordering.facts import NO_STATE, WHOLE, Event, Failure
from ingest.ordering.turn import Turn
from ingest.values.lifecycle import Staleness, State, Trigger

_NO_EVENT = {"event_pk": None, "occurred_at": None, "tied": False}


def decide(turn: Turn, arrivals: list[Event]) -> None:
    has_ties = turn.policy.has_ties
    for event in arrivals:
        is_choice = event.trigger == Trigger.CHOICE
        if (event.state == State.STALE and not is_choice) or not turn.has_time_for(event):
            continue
        if not is_choice and (resets.is_held(turn, event) or counters.is_covered(turn, event)):
            continue
        if has_ties or counters.takes_its_version(turn, event):
            try:
                _place(turn, event)
            except Failure as failure:
                turn.fail(event, failure)


def withdraw(turn: Turn, event: Event) -> None:
    """Fall back to the best event that remains."""
    assert turn.current is not None
    # The loser of a tie may still be the link between two others, or the only cause of an alert.
    is_tied = turn.policy.has_ties and event.position == turn.current.position
    if turn.current.event_pk == event.pk or is_tied or partial.is_used(turn.policy):
        try:
            _fall_back(turn, event)
        except Failure as failure:
            turn.fail(event, failure)
            return
        turn.may_lower = True
    turn.withdrawn(event)


def rebase(turn: Turn) -> None:
    """Partial snapshots lie on the baseline, so a new one changes the state."""
    if head := next(partial.layers(turn), None):
        try:
            partial.restate(turn, partial.project(turn, head))
        except Failure as failure:
            turn.fail(head, failure)


def _place(turn: Turn, event: Event) -> None:
    current = turn.current if turn.current and turn.current.version is not None else None
    if current and turn.policy.has_ties and event.position == current.position:
        _decide_tie(turn, event)
        return
    if event.trigger == Trigger.CHOICE:
        return
    rivals = [] if turn.policy.has_ties else counters.rivals(turn, event)
    if current and event.position < current.position:
        partial.lay_under(turn, event, rivals)
        epoch = f" of epoch {current.epoch}" if current.epoch != event.epoch else ""
        turn.stale(event, Staleness.OLDER, f"Version {current.version}{epoch} was already applied.")
    else:
        turn.advance(event, partial.project(turn, event, event, rivals))
        turn.applied(event)
    if rivals:
        counters.replace_rivals(turn, event)


def _fall_back(turn: Turn, withdrawn: Event) -> None:
    assert turn.current is not None
    remaining = partial.layers(turn, without=[withdrawn])
    head = next(remaining, None)
    partial.check_kept(turn, head, [withdrawn])
    if head is None and turn.aggregate.floor:
        epoch, version = turn.aggregate.floor
        turn.restate(epoch=epoch, version=version, state=turn.starting_state(), deleted=False, **_NO_EVENT)
    elif head is None:
        turn.restate(epoch=0, version=None, state=NO_STATE, deleted=True, void=True, **_NO_EVENT)
    else:
        ruling = ties.rule(turn, [head, *takewhile(lambda old: old.position == head.position, remaining)])
        detail = f"Event {withdrawn.id} was discarded, and this is the best that remains."
        _put_on_top(turn, head, None, [withdrawn], detail)
        turn.current = turn.current._replace(tied=ruling.is_blind)


def _put_on_top(turn: Turn, winner: Event, arrival: Event | None, without: list[Event], detail: str) -> None:
    """Make `winner` the event of the state, if it is not yet. A change below it may show through."""
    assert turn.current is not None
    if winner.pk != turn.current.event_pk:
        # The same snapshot under another id is no news.
        is_news = not any(
            t.pk == turn.current.event_pk and t.fingerprint == winner.fingerprint for t in turn.twins(winner)
        )
        turn.advance(winner, partial.project(turn, winner, arrival, without))
        if winner.state != State.APPLIED:
            turn.applied(winner, detail, is_news)
    elif partial.paths(turn.policy, turn.projector, winner) != WHOLE:
        partial.restate(turn, partial.project(turn, winner, arrival, without))


def _decide_tie(turn: Turn, event: Event) -> None:
    """Decide the whole tied set afresh, so that the order of arrival cannot matter."""
    assert turn.current is not None
    twins, is_choice = turn.twins(event), event.trigger == Trigger.CHOICE
    ruling = ties.rule(turn, [event, *(twin for twin in twins if twin.state in (State.APPLIED, State.STALE))])
    winner = ruling.winner
    # The event with other data may be among those not loaded. It counts until a choice or a better event settles it.
    stays_tied = (
        turn.current.tied
        and len(twins) + 1 >= ties.MOST_COMPARED
        and any(best.pk == turn.current.event_pk for best in (winner, *ruling.equals))
        and not (winner is event and is_choice)
    )
    rival = next(iter(ruling.equals or ruling.losers), None)
    _put_on_top(
        turn,
        winner,
        event,
        [],
        f"Won a tie with event {rival.id}: {ties.grounds(turn, ruling, rival)}." if rival else "",
    )
    for loser in ruling.losers:
        if loser.state == State.APPLIED if is_choice else loser is event:
            loser.trigger = event.trigger
            turn.stale(
                loser, Staleness.LOST_TIE, f"Lost a tie to event {winner.id}: {ties.grounds(turn, ruling, loser)}."
            )
    turn.current = turn.current._replace(tied=ruling.is_blind or stays_tied)
