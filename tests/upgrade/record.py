"""Writes format1/dump.sql and format1/recorded.json, by running release 0.1.0 from this repository's history.

Run it only to add a kind of row: .venv/bin/python -m tests.upgrade.record
"""

import json
import re
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from consoleapp.embedded import programs
from tests.support import service
from tests.support.service import eventually
from tests.upgrade import samples
from tests.upgrade.samples import event
from tests.upgrade.site import FORMAT_1, unstarted

RELEASE = "08f7417"
OLD, NEW = "2026-03-01T08:00:00Z", "2026-03-01T12:00:00Z"
NOTE = {"note": "checked"}


def fill_sequences(site):
    site.send("ledger", *(event("whole", n) for n in (3, 1, 2, 2)), event("gap", 1), event("gap", 3))
    site.send("ledger", event("skipped", 2), event("refused", 1), event("refused", 2), {"id": "unreadable"})
    for id in ("failed", "bulk"):
        site.send("ledger", event(id, 1, data={"needs_fix": True}), event(id, 2))
    site.send("ledger", *(event(id, 1, data={"reject": True}) for id in ("edited", "discarded")), event("discarded", 2))
    site.send("ledger", event("rival", 1), event("rival", 1, "rival-other", data={"n": 9}), event("moved", 5001))
    site.send("ledger", event("twin", 1), event("twin", 1, data={"n": 9}), event("withdrawn", 1), event("withdrawn", 2))
    site.api(f"gaps/{site.items('gaps', aggregate_id='skipped')[0]['id']}/skip", NOTE)
    site.act("ledger", "edited", "edit", payload=json.dumps(event("edited", 1, data={"n": 7})))
    site.act("ledger", "discarded", "discard")
    site.api(f"events/{site.event('ledger', 'withdrawn-1')['id']}/discard", NOTE)
    baseline = {"aggregate_id": "moved", "version": 5000, "state": {"seen": [0]}}
    site.api("streams/ledger/baselines", {"items": [baseline]} | NOTE)
    wanted = {"skipped": [2], "edited": [7], "discarded": [2], "withdrawn": [2], "moved": [0, 5001]}
    eventually(lambda: {id: (site.state("ledger", id) or {}).get("seen") for id in wanted}, wanted)
    site.api("operations", {"action": "redrive", "filter": {"stream": "ledger", "aggregate_id": "bulk"}} | NOTE)
    site.api(f"causes/{eventually(lambda: site.items('causes', stream='ledger'))[0]['id']}/note", NOTE)

    site.send("overdue", event("a", 2), event("skipped-in-bulk", 2))
    eventually(lambda: site.service.counts("overdue")["dead"], 2)
    skip = {"action": "skip", "filter": {"stream": "overdue", "aggregate_id": "skipped-in-bulk"}} | NOTE
    path = f"operations/{site.api('operations', skip)['id']}"
    site.api(f"{path}/start", NOTE)
    eventually(lambda: (site.api(path)["status"], site.service.counts("overdue")["applied"]), ("done", 1))

    site.api("streams/paused/pause", NOTE)
    site.post("paused", [event("a", 2), event("a", 1)])
    site.send("compacted", event("a", 1), event("a", 2))
    eventually(lambda: site.items("events", stream="compacted"), [])


def fill_others(site):
    site.send("totals", event("a", 2), event("a", 1))
    promoted = site.replay("totals", "promoted")
    site.api(f"replays/{promoted['id']}/promote", NOTE)
    eventually(lambda: site.api(f"replays/{promoted['id']}")["status"], "promoted")
    site.replay("totals", "unpromoted")

    site.send("plans", event("late", 7, data={"email": "ada@example.org"}), event("late", 6))
    site.send("plans", event("gone", 2, deleted=True), event("erased", 1, data={"name": "a private name"}))
    site.send("plans", event("restarted", 40), event("restarted", 1, epoch=1))
    site.api("streams/plans/erasures", {"aggregate_id": "erased"} | NOTE)

    for id in ("accepted", "open", "erased"):
        site.send("meters", event(id, 40, occurred_at=OLD), event(id, 1, occurred_at=NEW))
    for id in ("accepted", "erased"):
        site.act("meters", id, "accept-reset")
        eventually(lambda id=id: site.state("meters", id), {"n": 1})
    site.api("streams/meters/erasures", {"aggregate_id": "erased"} | NOTE)

    for id in ("chosen", "tied"):
        site.send("invoices", *(event(id, samples.NOON, f"{id}-{n}", data={"n": n}) for n in (2, 1)))
    site.api(f"events/{site.event('invoices', 'chosen-1')['id']}/choose", NOTE)
    eventually(lambda: site.state("invoices", "chosen"), {"n": 1})

    site.send("outage", event("unsent", 1))
    eventually(lambda: site.api("destinations/outage-events")["counts"]["retrying"], 1)


def fill_presets(site):
    for stream, requests in samples.BY_PRESET.items():
        site.send(stream, *requests)
    site.api(f"events/{site.event('stripe', 'evt_tie_a')['id']}/choose", NOTE)
    eventually(lambda: site.state("stripe", "product/prod_tied")["name"], "chosen")
    site.api("streams/stripe/erasures", {"aggregate_id": "product/prod_erased"} | NOTE)
    eventually(lambda: len(site.items("events", stream="stripe-pruned")), 1)
    site.api("streams/paddle/pause", NOTE)
    site.post("paddle", samples.WAITING)


def fill(site):
    answers = {"refused": 422, "unsent": 500}
    site.receiver.answer = lambda message: answers.get(message["aggregate_id"], 200)
    fill_sequences(site)
    fill_others(site)
    fill_presets(site)
    site.api("users", {"name": "olga", "password": samples.PASSWORD, "role": "operator"})
    tokens = {name: site.api("tokens", {"name": name, "role": "viewer"}) for name in ("kept", "revoked")}
    site.api(f"tokens/{tokens['revoked']['id']}/revoke", {})
    site.service.request("POST", "/in/ledger", {}, {"Authorization": "Bearer wrong"})
    for name in ("plans-state", "stripe-events", "stripe-state", "shopify-events", "shopify-state"):
        site.wait_until_sent(name)
    eventually(lambda: sum(one["count"] for one in site.items("causes")) == len(site.items("dead-letters")))
    site.api(f"alerts/{eventually(lambda: site.items('alerts', stream='overdue'))[0]['id']}/acknowledge", NOTE)
    return {
        "at": datetime.now(UTC).isoformat(),
        "tokens": {name: token["token"] for name, token in tokens.items()},
        "records": site.records(samples.PLAIN_STREAMS),
        "sent": {
            request.headers["webhook-id"]: [
                request.path[1:],
                request.message["aggregate_id"],
                request.message["revision"],
            ]
            for request in site.receiver.requests
        },
    }


def plain_sql(backup):
    """Without comments, and without the settings and psql commands that only some versions of PostgreSQL know."""
    folders = programs.installed_postgres()
    command = [folders[max(folders)] / "pg_restore", "--no-owner", "--no-privileges", "--file=-", backup]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return re.sub(r"(?m)^(--.*|SET \w+_timeout .*|\\(un)?restrict .*|)\n", "", text)


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        (release := Path(folder, "release")).mkdir()
        archive = subprocess.run(["git", "archive", RELEASE], cwd=service.ROOT, check=True, capture_output=True)
        subprocess.run(["tar", "-x", "-C", release], input=archive.stdout, check=True)
        service.INORDER[:] = [sys.executable, str(release / "manage.py")]
        with unstarted(Path(folder, "site"), {"PYTHONPATH": str(release)}, embedded=True) as site:
            site.service.start()
            recorded = fill(site)
            site.service.stop()
            site.service.run("backup", f"{folder}/backup").check_returncode()
        dump = plain_sql(f"{folder}/backup").replace(f"{folder}/", "").replace(site.receiver.url, "RECEIVER")
        (FORMAT_1 / "dump.sql").write_text(dump)
    # A line for each record keeps the file readable.
    text = json.dumps(recorded, separators=(", ", ": "))
    (FORMAT_1 / "recorded.json").write_text(re.sub(r'(\]|null), (?="[^"]+": )', r"\1,\n", text) + "\n")


if __name__ == "__main__":
    main()
