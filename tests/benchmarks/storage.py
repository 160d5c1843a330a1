from ingest.db import queues
from tests.benchmarks import deliveries, driving, workload
from tests.support.receiver import SECRET
from tests.support.service import VERIFY

SIZES = "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables WHERE relname LIKE 'ingest%'"
WAL = "SELECT pg_current_wal_lsn() - '0/0'"


def run(scale):
    """Bytes on disk for each distinct event, by table with its indexes, once the emptied queues have shrunk."""
    aggregates = max(1, int(1000 * scale))
    with deliveries.receiving() as url:
        destination = f'[destinations.crm]\nstream = "ledger"\nurl = "{url}/fast"\nsecret_env = "SIGNING"\n'
        alone, sent_on = (bytes_per_event(aggregates, table) for table in ("", destination))
    print(f"  {'':<26}{'no destination':>16}{'one destination':>17}")
    for name in sorted(alone, key=lambda name: (not name.startswith("ingest"), -sent_on[name])):
        if max(alone[name], sent_on[name]) >= 1:
            print(f"  {name:<26}{alone[name]:>16,.0f}{sent_on[name]:>17,.0f}")


def bytes_per_event(aggregates, destination):
    total = aggregates * workload.VERSIONS
    streams = f'[streams.ledger]\nordering = "sequence"\n{VERIFY}\n{destination}'
    with driving.serving(streams, env={"SIGNING": SECRET}) as service:
        empty, [(wal_before,)] = sizes(service), driving.query(service, WAL)
        queues_before = queue_bytes(service)
        driving.seconds_until_applied(service, "ledger", workload.in_requests(workload.shuffled(aggregates)))
        assert service.counts("ledger")["applied"] == total
        queues_at_most = queue_bytes(service) - queues_before
        if destination:
            driving.until(lambda: service.api("destinations/crm").json["counts"]["delivered"] == total)
        driving.until(lambda: max(sizes(service)[name] for name in queues.TABLES) < queues.BLOATED_BYTES)
        driving.query(service, "VACUUM")
        grown = {name: size - empty[name] for name, size in sizes(service).items()}
        [(wal,)] = driving.query(service, WAL)
        assert service.run("backup", "backup").returncode == 0
        grown |= {"all tables": sum(grown.values()), "WAL written": wal - wal_before}
        grown["queues before they shrank"] = queues_at_most
        grown["backup file"] = (service.folder / "backup").stat().st_size
    return {name: size / total for name, size in grown.items()}


def sizes(service):
    return dict(driving.query(service, SIZES))


def queue_bytes(service):
    return sum(size for name, size in sizes(service).items() if name in queues.TABLES)
