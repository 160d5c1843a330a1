"""The ways in which a history can arrive, and the search for the smallest pair that ends differently."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from random import Random

from ingest.rehearsal.samples import History, Sent

# Requests, each decided before the next arrives.
Order = list[list[Sent]]

# A decision looks at all that waits, so a long history comes in few requests.
_MOST_REQUESTS = 20
# How many events the search for a smaller example may run.
_SHRINKING_BUDGET = 100_000


def as_given(history: History) -> Order:
    return [_within_epochs(history, history.events)]


def disturbed(history: History, dice: Random) -> Iterator[Order]:
    """Backwards first, which swaps every pair. Then, in turn, shuffled and with a few events held back."""
    events = history.events
    yield _in_requests(history, events[::-1], dice)
    while True:
        repeats = dice.choices(events, k=1 + len(events) // 10)
        yield _in_requests(history, dice.sample([*events, *repeats], len(events) + len(repeats)), dice)
        late = set(dice.choices(events, k=1 + len(events) // 10))
        yield _in_requests(history, [*sorted(events, key=late.__contains__), *repeats], dice)


def _in_requests(history: History, events: list[Sent], dice: Random) -> Order:
    events = _within_epochs(history, events)
    cuts = dice.sample(range(1, len(events)), dice.randrange(min(len(events), _MOST_REQUESTS)))
    return [events[start:end] for start, end in pairwise([0, *sorted(cuts), len(events)])]


def _within_epochs(history: History, events: list[Sent]) -> list[Sent]:
    return sorted(events, key=lambda sent: sent.fields.epoch) if history.keeps_epochs else events


def arrivals(order: Order) -> list[Sent]:
    return [sent for request in order for sent in request]


def shrink(first: Order, second: Order, disagree: Callable[[Order, Order], bool]) -> None:
    """Leave events out of both, in ever shorter runs, until each that remains is needed or the budget is spent.

    The last pair of which `disagree` said yes is the smallest.
    """
    if disagree(first, once := _once_each(second)):
        second = once
    kept, budget = arrivals(first), _SHRINKING_BUDGET
    length = max(1, len(kept) // 2)
    while budget > 0:
        before = len(kept)
        for start in reversed(range(0, before, length)):
            rest = kept[:start] + kept[start + length :]
            budget -= 2 * len(rest)
            if rest and budget > 0 and disagree(_only(first, rest), _only(second, rest)):
                kept = rest
        if length == 1 and len(kept) == before:
            break
        length = max(1, min(length, len(kept)) // 2)


def _only(order: Order, kept: list[Sent]) -> Order:
    wanted = set(kept)
    return [own for request in order if (own := [sent for sent in request if sent in wanted])]


def _once_each(order: Order) -> Order:
    first_in = {sent: index for index, request in reversed(list(enumerate(order))) for sent in request}
    return [[sent for sent in dict.fromkeys(request) if first_in[sent] == index] for index, request in enumerate(order)]
