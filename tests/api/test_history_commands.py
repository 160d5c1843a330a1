"""`replay`, `baseline` and `migrate`, with no `serve` running."""

import json
from decimal import Decimal

import pytest
from django.core.management import CommandError

from consoleapp.management.commands import baseline, migrate
from ingest.models import Baseline, Stream
from tests.api.test_commands import run
from tests.api.test_replays import TENFOLD
from tests.support import projectors
from tests.support.engine import LATEST, SEQUENCE, event

A, B = ({"aggregate_id": id, "version": 5000, "state": {"n": 1.5}} for id in ("a", "é"))
LINE_A, LINE_B = (json.dumps(item, ensure_ascii=False) for item in (A, B))


def test_replay_shows_the_diff_and_promotes_only_when_told(inbox):
    stream = inbox(SEQUENCE, name="ledger")
    stream.send(event("a", 1), event("x\x1b[2J", 1))
    inbox(TENFOLD, name="ledger")
    shown = run("replay", "ledger", "--destination=trial")
    assert "Changed: x\\x1b[2J\n    seen[0]: 1 -> 10" in shown
    which = f"--id={run('replay').split()[0]}"
    with pytest.raises(CommandError, match="Add --yes"):
        run("replay", which, "--promote")
    assert stream.seen("x\x1b[2J") == [1]
    assert "changed 1 row" in run("replay", which, "--promote", "--yes")
    assert stream.seen("x\x1b[2J") == [10]
    with pytest.raises(CommandError, match="cannot cancel"):
        run("replay", which, "--cancel")


def test_replay_with_failures_fails(inbox):
    projectors.FIXED.add("fix")
    inbox(SEQUENCE, name="ledger").send(event("a", 1, data={"needs": "fix"}))
    projectors.FIXED.clear()
    with pytest.raises(CommandError, match="1 event that applied live fails here"):
        run("replay", "ledger", "--promote", "--yes")


@pytest.fixture
def load(inbox, tmp_path, monkeypatch):
    monkeypatch.setattr(baseline, "STEP", 1)

    def load(content):
        (file := tmp_path / "baselines").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run("baseline", "ledger", str(file))

    load.stream = inbox(SEQUENCE, name="ledger")
    return load


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([A, B]),
        json.dumps({"note": "moved", "items": [A, B]}, indent=2),
        json.dumps({"items": [A, B], "note": "moved"}),
        f"\n{LINE_A}\r\n\r\n{LINE_B}\r\n{LINE_A}".encode("utf-8-sig"),
        f"{LINE_A}\r\n{LINE_B}\r\n".encode("utf-16"),
        f"{json.dumps(A, indent=2)}\n{json.dumps(B, indent=2)}",
    ],
)
def test_baselines_as_people_save_them(load, content):
    assert load(content) == "Set 2 baselines in ledger.\n"
    assert load.stream.state("é") == {"n": Decimal("1.5")}
    assert "2 had been set before" in load(content)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (f"{LINE_A}\n\n{LINE_B[:-1]}\n{LINE_A}\n", "line 3: not JSON"),
        (f"[\n{LINE_A},\n{LINE_B.replace('5000', 'true')}\n]", "line 3: version"),
        (f'{{"items": [\n{LINE_A},\n{LINE_B.replace("1.5", "NaN")}]}}', "line 3: NaN"),
        (f"[{LINE_A},\n{LINE_B}", "line 2: the file is cut off"),
        (f"{LINE_A}\n{LINE_A.replace('5000', '7')}", 'line 2: "a" has another baseline on line 1'),
        (f"{LINE_A}\n{LINE_B}".encode("latin-1"), "line 2: not UTF-8"),
        ("[" * 100_000, "nested deeper"),
        ("", "holds no baselines"),
    ],
)
def test_a_wrong_file_sets_nothing(load, content, problem):
    with pytest.raises(CommandError, match=problem):
        load(content)
    assert not Baseline.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_migrate_activates_only_when_asked_for_by_name(inbox, settings, tmp_path, capsys):
    inbox(LATEST, name="plans").send(event("a", 1))
    changed = settings.INORDER_STREAMS.read_text().replace("latest", "sequence")
    settings.INORDER_STREAMS = tmp_path / "deployed.toml"
    for verbosity in (0, 1):
        migrate.Command().run_from_argv(["inorder", "migrate", "--skip-checks", f"-v{verbosity}"])
        assert ("no policy was activated" in capsys.readouterr().out) == bool(verbosity)
    settings.INORDER_STREAMS.write_text(changed)
    migrate.Command().run_from_argv(["inorder", "migrate", "--skip-checks", "--plan"])
    run("migrate")
    assert Stream.objects.get().policy["ordering"] == "latest"
    migrate.Command().run_from_argv(["inorder", "migrate", "--skip-checks"])
    assert Stream.objects.get().policy["ordering"] == "sequence"
    assert "plans is ordered differently (ordering)" in capsys.readouterr().out
