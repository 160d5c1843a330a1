import subprocess
from itertools import pairwise

from consoleapp.serve import processes


def test_child_that_cannot_start_is_retried_at_once_and_then_ever_more_slowly(monkeypatch):
    now, starts = 0.0, []
    monkeypatch.setattr(processes.time, "monotonic", lambda: now)

    def start():
        starts.append(now)
        process = processes.spawn(["false"], stderr=subprocess.DEVNULL)
        process.wait()
        return process

    child = processes.Child("failing", start)
    while len(starts) < 11:
        child.supervise()
        now += 0.25
    processes.stop([child], seconds=1)
    assert [later - earlier for earlier, later in pairwise(starts)] == [
        0.25, 0.25, 0.25, 0.5, 0.75, 1.25, 2.25, 4.25, 5.25, 5.25,
    ]  # fmt: skip
