import pytest

from tests.console.conftest import operator, user, viewer  # noqa: F401

CONSOLE = "https://ops.example.com/inorder"


@pytest.fixture
def paged(inbox, receiver, monkeypatch):
    """Call it once there is a stream. Alerts then go to `receiver`."""
    monkeypatch.setenv("TEST_HOOK", f"{receiver.url}/hook/a-secret-path")
    return lambda *lines: inbox.configure(
        "alerts", "\n".join(['url_env = "TEST_HOOK"', f'console_url = "{CONSOLE}/"', *lines])
    )
