"""`none`, and the `unordered_types` of any stream: every event applies, in whatever order it comes."""

from ingest.ordering.decision import Decision
from ingest.ordering.facts import Event


def decide(decision: Decision, event: Event) -> None:
    if not (event.aggregate_id and decision.policy.projects(event.version, event.type)):
        decision.passed(event)
        return
    before = decision.current if decision.current and not decision.current.void else None
    if not decision.has_time_for(event) or (state := decision.project(event, before.state if before else None)) is None:
        return
    decision.advance(event, state)
    decision.may_lower |= before is None
    if before and decision.current:
        # Like the state, these must not depend on the order: the highest version seen, and any delete.
        keeps_version = before.version is not None and (event.version is None or before.position > event.position)
        head = before if keeps_version else decision.current
        decision.current = decision.current._replace(
            epoch=head.epoch, version=head.version, event_pk=head.event_pk, deleted=before.deleted or event.deleted
        )
    decision.applied(event)
