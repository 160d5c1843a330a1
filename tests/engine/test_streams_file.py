from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command

from ingest.streams import ConfigError, load
from tests.support.engine import LATEST, SEQUENCE, event

OPEN = 'verify = { scheme = "none" }'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "streams.toml").write_bytes(text.encode(encoding))
        return load(tmp_path / "streams.toml")

    return read


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", 'ordering: missing; add ordering = "latest", "sequence" or "none"'),
        ('ordering = "newest"', 'ordering = "newest": it must be "latest", "sequence" or "none"'),
        (f'{SEQUENCE}\ngap_timout = "1s"', "gap_timout: unknown key; did you mean gap_timeout?"),
        (f"{SEQUENCE}\ngap_timeout = 30", "gap_timeout = 30: write a number and a unit"),
        (f'{SEQUENCE}\ngap_timeout = "0s"', "between 1ms and 36500d"),
        (f'{SEQUENCE}\nversion_type = "time"', "version_type: only counters show what is missing"),
        ('ordering = "none"\nprojector = "replace"', "would depend on arrival order"),
        (f'{LATEST}\nprojector = "nowhere:f"', "No module named 'nowhere'"),
        (f'{LATEST}\nprojector = "os:getcwd"', "it must have the form def project(state, event)"),
        (f'{LATEST}\ngap_timeout = "1s"', 'gap_timeout: it only has meaning under ordering = "sequence"'),
        (f'{LATEST}\ntie_break = ["body.n"]', "tie_break: ties only arise under"),
        (f"{LATEST}\nretry = {{ attempts = 0 }}", "retry.attempts = 0: it must be greater than or equal to 1"),
        (f"{LATEST}\nretry = {{ tries = 3 }}", "retry.tries: unknown key; the keys here are attempts, base, cap"),
        (f"{LATEST}\nretry = 3", "retry = 3: write a table"),
        (f'{LATEST}\nfields = {{ id = "event.id" }}', 'did you mean "body.event.id"?'),
        (f'{LATEST}\nfields = {{ id = "headers.x-id" }}', "quote names that hold a dash"),
        (f"{LATEST}\nfields = {{ id = 'headers.\"X-Id\"' }}", "write header names in lower case"),
        (f'{LATEST}\nfields = {{ id = "headers.cookie" }}', "the header cookie is never stored"),
        (f'{LATEST}\nverify = {{ scheme = "bearer" }}', "verify: add secret_env"),
        (f'{LATEST}\nverify = {{ scheme = "bearer", secret_env = "NOT_SET" }}', "variable NOT_SET is not set"),
        (f'{LATEST}\nverify = {{ scheme = "bearer", secret_file = "absent" }}', "absent cannot be read"),
        (f'{LATEST}\nverify = {{ scheme = "basic", secret_env = "HOME" }}', "the form user:password"),
    ],
    ids=lambda text: text[-30:],
)
def test_wrong_key_is_named_with_its_stream_and_its_fix(read, lines, message):
    with pytest.raises(ConfigError) as raised:
        read(f"[streams.orders]\n{lines}\n{'' if 'verify' in lines else OPEN}")
    assert "[streams.orders]" in str(raised.value)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it has no streams"),
        ("[streams.a\n", "not valid TOML.*line 1"),
        ("[stream.a]\n", "stream: unknown key; did you mean streams"),
        ("[[streams.a]]\n", "with single brackets"),
        ('[streams."a/b"]\n', "a name goes into URLs"),
        ("[streams.a]\n[streams.b]\n", r"(?s)\[streams.a\] ordering.*\[streams.b\] verify"),
    ],
)
def test_wrong_file(read, text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_file_as_editors_save_it(read, encoding):
    text = f'[streams.a]\r\nordering = "sequence"\r\ngap_timeout = "1.5m"\r\nwhy = "Café"\r\n{OPEN}\r\n'
    policy = read(text, encoding).streams["a"]
    assert (policy.why, policy.gap_timeout) == ("Café", timedelta(seconds=90))


def test_raising_first_version_releases_what_waited(inbox):
    stream = inbox(SEQUENCE)
    stream.send(event("a", 100))
    inbox(SEQUENCE, "first_version = 100", name=stream.name).work()
    assert stream.seen("a") == [100]


def test_init_writes_a_file_that_check_accepts_and_never_overwrites(settings, tmp_path, capsys):
    settings.INORDER_STREAMS = tmp_path / "new" / "streams.toml"
    with pytest.raises(CommandError, match="Write one with the init command"):
        call_command("check")
    call_command("init")
    call_command("check")
    assert "/in/subscriptions: ordering latest" in capsys.readouterr().out
    assert (tmp_path / "new/.secrets/subscriptions").stat().st_mode & 0o077 == 0
    with pytest.raises(CommandError, match="already exists"):
        call_command("init")


def test_wrong_url_of_a_destination_is_not_quoted(inbox, monkeypatch):
    monkeypatch.setenv("TEST_URL", "https://user:hunter2/x@example.com/hooks")
    stream = inbox('ordering = "none"')
    with pytest.raises(ConfigError, match="write a whole URL") as raised:
        inbox.configure("destinations.crm", f'stream = "{stream.name}"\nurl_env = "TEST_URL"')
    assert "hunter2" not in str(raised.value)
