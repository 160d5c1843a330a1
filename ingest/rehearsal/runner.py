"""Runs each history of a sample in many orders, and gathers what went wrong."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from random import Random

from ingest.db.time_limit import TimeLimit
from ingest.ordering.facts import Span
from ingest.rehearsal import orders
from ingest.rehearsal.memory import Run
from ingest.rehearsal.orders import Order
from ingest.rehearsal.samples import History, Sample, Sent
from ingest.streams import Policy
from ingest.values import exact_json

# The shortest histories that disagree are shrunk, and the best result is shown.
_MOST_SHRUNK = 5


@dataclass
class Findings:
    # The aggregates that ended differently in two orders, and the smallest such pair of runs.
    disagreeing: list[str] = field(default_factory=list)
    example: tuple[Run, Run] | None = None
    # By outcome, the events that met it in any order, with the error.
    mishaps: defaultdict[str, dict[Sent, str]] = field(default_factory=lambda: defaultdict(dict))
    # The aggregates that still wait when all has arrived, and for what.
    gaps: dict[str, Span] = field(default_factory=dict)
    finished: int = 0
    # A projector call ran out of time, and nothing was tried after it.
    was_cut_short: bool = False


def rehearse(policy: Policy, sample: Sample, rounds: int, seed: int) -> Findings:
    findings = Findings()
    for sent, reason, error in sample.refused:
        findings.mishaps[reason][sent] = error
    with TimeLimit(policy.projector_timeout.total_seconds()) as limit:
        stage = _Stage(policy, limit, findings)
        for history in sorted(sample.histories.values(), key=lambda history: len(history.events)):
            stage.try_orders(history, rounds, Random(f"{seed}/{history.aggregate_id}"))
            if findings.was_cut_short:
                break
    return findings


def run(policy: Policy, history: History, order: Order, limit: TimeLimit) -> Run:
    done = Run(policy, history, limit)
    for request in order:
        done.receive(request)
    done.retry()
    return done


@dataclass
class _Stage:
    policy: Policy
    limit: TimeLimit
    findings: Findings

    def try_orders(self, history: History, rounds: int, dice: Random) -> None:
        given = orders.as_given(history)
        first = self._noted(history, given)
        self.findings.finished += sum(event.state in ("applied", "stale") for event in first.events.values())
        if first.blockage and first.blockage.missing:
            self.findings.gaps[history.aggregate_id] = first.blockage.missing
        # One event has one order, but running it again shows a projector that is not pure.
        for order in islice(orders.disturbed(history, dice), rounds if len(history.events) > 1 else 1):
            if self.findings.was_cut_short:
                return
            if _differ(first, second := self._noted(history, order)):
                self.findings.disagreeing.append(history.aggregate_id)
                if len(self.findings.disagreeing) <= _MOST_SHRUNK:
                    self._keep_smallest(history, given, order, (first, second))
                return

    def _noted(self, history: History, order: Order) -> Run:
        done = run(self.policy, history, order, self.limit)
        for pk, verdict in done.mishaps.items():
            self.findings.mishaps[verdict.outcome].setdefault(done.sent[pk], verdict.detail)
        self.findings.was_cut_short |= done.has_hung
        return done

    def _keep_smallest(self, history: History, given: Order, other: Order, runs: tuple[Run, Run]) -> None:
        # The runs themselves are kept: a projector that is not pure may agree with itself next time.
        def disagree(*both: Order) -> bool:
            nonlocal runs
            first, second = (run(self.policy, history, order, self.limit) for order in both)
            if differ := _differ(first, second):
                runs = first, second
            return differ

        if not self.findings.was_cut_short:
            orders.shrink(given, other, disagree)
        if self.findings.example is None or len(runs[0].events) < len(self.findings.example[0].events):
            self.findings.example = runs


def _differ(first: Run, second: Run) -> bool:
    return exact_json.canonical(first.result) != exact_json.canonical(second.result)
