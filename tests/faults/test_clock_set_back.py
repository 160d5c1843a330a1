"""A real service whose stored times are an hour ahead, as they are once its clocks have been corrected."""

from tests.faults.test_deliveries import LEDGER, query
from tests.support.engine import event
from tests.support.service import eventually


def test_deliveries_go_on_by_themselves(make_service, receiver):
    service = make_service(f"{LEDGER}[destinations.crm]\n{receiver.table('ledger')}\n").start()
    service.api("destinations/crm/pause", {})
    service.send("ledger", event("a", 1), event("a", 2))
    eventually(lambda: service.api("destinations/crm").json["counts"]["pending"], 2)
    query(service, "UPDATE ingest_delivery SET due_at = due_at + '1h', owed_at = owed_at + '1h'")
    service.api("destinations/crm/resume", {})
    eventually(lambda: receiver.delivered("a"), [1, 2])
