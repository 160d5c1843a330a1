"""A replay holds the results of one version of the code."""

import importlib
import sys

import pytest
from django.db.models import Value

from ingest.models import Replay
from ingest.replay import cleanup, code, control, runner
from ingest.values.errors import Conflict
from tests.console.pages import read
from tests.support.engine import LATEST, event
from tests.support.people import bearer, person, signed_in
from tests.support.replays import diff, finish, promote, replay

FILES = {
    "shop/__init__.py": "",
    "shop/rules.py": (
        "from . import prices\n"
        "def project(state, event):\n"
        "    import shop_taxes\n"
        "    return {'total': event.data['n'] * prices.FACTOR + shop_taxes.TAX}\n"
    ),
    "shop/prices.py": "FACTOR = 1\n",
    "shop/unused.py": "",
    "shop_taxes.py": "TAX = 0\n",
    "shop_upcasts.py": "def upcast(data):\n    return data\n",
    "shop_preset.py": "from ingest.streams.presets.cloudevents import PRESET\n",
    "order.json": '{"type": "object"}',
}
RULES = (
    LATEST,
    'projector = "shop.rules:project"',
    'schemas.none = { file = "order.json", upcast = "shop_upcasts:upcast" }',
)


def forget_modules():
    for name in [name for name in sys.modules if name.partition(".")[0].partition("_")[0] == "shop"]:
        del sys.modules[name]
    importlib.invalidate_caches()


@pytest.fixture
def shop(inbox, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "shop").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    stream = inbox(*RULES, name="shop")
    code.take_snapshots()
    stream.send(*(event(f"a{n}", 1) for n in range(3)))
    yield stream
    forget_modules()


@pytest.fixture
def restart(inbox, settings):
    """As a new process that activates nothing."""

    def restart():
        forget_modules()
        old = settings.INORDER_STREAMS
        settings.INORDER_STREAMS = old.rename(old.with_stem(f"{old.stem}x"))
        code.take_snapshots()

    return restart


def append(path, text="\n"):
    path.write_text(path.read_text() + text)


def half_way(stream):
    started = control.start(stream.name, "trial", "tester")
    Replay.objects.update(page=1)
    while not Replay.objects.get().folded:
        assert runner.step()
    return started


@pytest.mark.parametrize("file", ["shop/rules.py", "shop/prices.py", "shop_taxes.py", "shop_upcasts.py", "order.json"])
def test_a_running_replay_is_outdated_by_new_code(shop, restart, tmp_path, file):
    started = half_way(shop)
    append(tmp_path / file)
    restart()
    assert (finish(started).status, started.folded) == ("outdated", 1)


def test_a_restart_with_the_same_code_goes_on(shop, restart, tmp_path):
    started = half_way(shop)
    append(tmp_path / "shop/unused.py")
    restart()
    cleanup.outdate_other_code()
    assert promote(finish(started)).status == "promoted"


def test_a_finished_replay_is_outdated_by_a_start_with_new_code(shop, restart, tmp_path):
    done = replay(shop)
    append(tmp_path / "shop/prices.py", "FACTOR = 200\n")
    restart()
    cleanup.outdate_other_code()
    assert finish(done).status == "outdated"
    assert diff(replay(shop)) == {"changed": 3}


def test_a_worker_with_other_code_does_not_promote(shop, restart, tmp_path):
    done = replay(shop)
    append(tmp_path / "shop/prices.py", "FACTOR = 200\n")
    restart()
    assert (promote(done).status, shop.state("a0")) == ("outdated", {"total": 1})


def test_a_module_that_is_imported_late_cannot_slip_in(shop, restart, tmp_path):
    started = half_way(shop)
    restart()
    append(tmp_path / "shop_taxes.py", "TAX = 5\n")
    assert (finish(started).status, started.folded) == ("outdated", 1)


def test_a_preset_of_the_users_counts(shop, inbox, tmp_path):
    policy = inbox('preset = "shop_preset:PRESET"', 'ordering = "none"').policy
    before = code.loaded(policy)
    assert code.on_disk(policy) == before
    append(tmp_path / "shop_preset.py")
    assert code.loaded(policy) == before != code.on_disk(policy)


def test_a_changed_schema_file_is_checked_against_history(shop, restart, tmp_path):
    (tmp_path / "order.json").write_text('{"required": ["currency"]}')
    restart()
    assert replay(shop).failed == 3


def test_the_page_says_when_the_files_hold_other_code(shop, tmp_path):
    admin, done = signed_in(person("root", "admin")), replay(shop)
    assert "other code" not in read(admin, f"/replays/{done.pk}").text
    append(tmp_path / "shop/prices.py", "FACTOR = 200\n")
    unloaded = replay(shop, "second")
    assert diff(unloaded) == {"same": 3}
    assert "other code" in read(admin, f"/replays/{unloaded.pk}").text


@pytest.mark.parametrize("is_done", [False, True])
def test_a_replay_of_an_earlier_release_is_never_promoted(shop, is_done):
    old = replay(shop) if is_done else half_way(shop)
    Replay.objects.update(code=Value(Replay._meta.get_field("code").db_default))
    with pytest.raises(Conflict):
        promote(finish(old))
    cleanup.outdate_other_code()
    assert finish(old).status == "outdated"


def test_the_api_needs_only_a_stream(shop, wait):
    client = bearer("operator")
    made = [client.post("/api/replays", {"stream": "shop"}, "application/json") for _ in range(2)]
    assert [one.status_code for one in made] == [202, 202]
    assert len({one.json()["destination"] for one in made}) == 2
