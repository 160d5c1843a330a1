"""What a replay makes of code that is edited under a running service."""

import signal

import pytest
from redis import Redis
from rq import Worker

from consoleapp.embedded.folder import DataFolder
from tests.support.engine import event
from tests.support.service import VERIFY, eventually

STREAMS = f'[streams.ledger]\nordering = "latest"\nprojector = "books:project"\n{VERIFY}'
CODE = "def project(state, event):\n    return {'code': %r}\n"


@pytest.mark.slow
def test_a_replay_by_the_old_code_is_outdated_by_the_reload(make_service):
    service = make_service(STREAMS, files={"books.py": CODE % "old"}, command=("serve", "--workers", "1")).start()

    def replayed():
        path = f"replays/{service.api('replays', {'stream': 'ledger'}).json['id']}"
        eventually(lambda: service.api(path).json["status"], "done")
        return path

    service.send("ledger", event("a", 1))
    eventually(lambda: service.state("ledger", "a"), {"code": "old"})
    # The worker has loaded the old code, and has not yet had a job.
    with Redis.from_url(DataFolder(service.folder / "data").redis_url) as redis:
        eventually(lambda: any("operate" in name for one in Worker.all(redis) for name in one.queue_names()))
    (service.folder / "books.py").write_text(CODE % "edited")
    by_old_code = replayed()
    assert service.api(by_old_code).json["diff"]["same"] == 1

    service.process.send_signal(signal.SIGHUP)
    eventually(lambda: "Reloaded" in service.log, seconds=60)
    assert service.api(by_old_code).json["status"] == "outdated"
    assert service.api(replayed()).json["diff"]["changed"] == 1
