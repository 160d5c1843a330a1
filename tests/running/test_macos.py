import socket

import pytest

from consoleapp.demo.receiver import Receiver
from consoleapp.embedded import programs
from consoleapp.embedded.folder import DataFolder


@pytest.mark.parametrize(
    "place",
    [
        "opt/homebrew/opt/postgresql@17/bin",
        "usr/local/opt/postgresql@17/bin",
        "Applications/Postgres.app/Contents/Versions/17/bin",
    ],
)
def test_postgres_is_looked_for_where_a_mac_has_it(tmp_path, place):
    (tmp_path / place).mkdir(parents=True)
    assert tmp_path / place in programs.postgres_folders(tmp_path)


def test_socket_address_fits_on_a_mac_whatever_the_data_folder(tmp_path):
    for length in range(1, 120):
        folder = DataFolder(tmp_path.parents[-1] / ("d" * length))
        assert len(bytes(folder.short_path / "postgres/.s.PGSQL.5432")) < 104
        assert len(bytes(folder.redis_socket)) < 104


def test_demo_receiver_looks_up_no_name(monkeypatch):
    monkeypatch.setattr(socket, "getfqdn", lambda name: pytest.fail("It waits for DNS."))
    with Receiver("http://127.0.0.1:8000") as receiver:
        assert receiver.url == f"http://127.0.0.1:{receiver.socket.getsockname()[1]}"
