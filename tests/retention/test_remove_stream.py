import io
import sys

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from ingest.alerts import evaluation
from ingest.deadletters.selection import Selection
from ingest.erasure import erasures
from ingest.models import Alert, AuditEntry, Notification, Stream
from ingest.operations import control
from ingest.operations.words import Action
from ingest.retention import streams
from ingest.store import causes, counts
from ingest.streams import ConfigError
from tests.retention.test_erasure import MARKER, tables_holding
from tests.support.engine import LATEST, ONE_TRY, SEQUENCE, event
from tests.support.replays import replay

NAME = "doomed"
OF_THE_INSTALLATION = {
    "Heartbeat": "A process serves many streams.",
    "History": "It tells the whole database from a copy.",
    "Notification": "It belongs to a paging channel, and may be about a process.",
    "Operation": "It may span streams. Its items know theirs.",
    "Stream": "Its name is the stream.",
}


def remove(*options):
    call_command("remove_stream", NAME, *options, stdout=(out := io.StringIO()))
    return out.getvalue()


def take_out(inbox):
    inbox.tables = {table: text for table, text in inbox.tables.items() if NAME not in table}
    inbox(LATEST, name="spare")


def fill(inbox, receiver, name, text):
    stream = inbox(SEQUENCE, ONE_TRY, name=name)
    for send in ("events", "state"):
        inbox.configure(f"destinations.{name}-{send}", receiver.table(name, f'send = "{send}"'))
    stream.send(event("a", 1, data={"who": text}), event("a", 2), event("gap", 2), event("b", 1, data={"needs": text}))
    stream.deliver()
    stream.send(event("a", 3), event("a", 1, data={"other": text}), {"id": text})
    erasures.erase(name, "c", "tester", "asked for")
    replay(stream)
    stream.store(event("a", 4))
    causes.file()
    counts.fold()
    evaluation.watch()
    control.create(Action.REDRIVE, Selection(stream=name), "tester")
    return stream


def rows_of(name):
    with connection.cursor() as cursor:
        return {
            table: sorted(cursor.execute(f"SELECT t::text FROM {table} AS t WHERE stream = %s", [name]))
            for table in (model._meta.db_table for model in streams.tables())
        }


def test_every_table_knows_its_stream():
    stored = [model for model in apps.get_app_config("ingest").get_models() if model._meta.managed]
    without = {model.__name__ for model in stored if "stream" not in {field.name for field in model._meta.fields}}
    assert without == set(OF_THE_INSTALLATION)


def test_only_the_record_of_it_stays_and_other_streams_are_untouched(inbox, receiver):
    fill(inbox, receiver, NAME, MARKER)
    fill(inbox, receiver, "kept", "harmless")
    control.create(Action.REDRIVE, Selection(), "tester")
    now, consumer = timezone.now(), f"kafka:{NAME}"
    Alert.objects.create(kind=Alert.Kind.WORKERS_DOWN, process=consumer, opened_at=now)
    for change in ({"process": consumer}, {"stream": NAME}):
        Notification.objects.create(channel="webhook", change=change, queued_at=now, due_at=now)
    take_out(inbox)
    before = rows_of("kept")
    assert sum(map(bool, rows_of(NAME).values())) > 15
    said = remove("--yes", "--note", "retired")
    assert "8 events" in said and f"{NAME}-events" in said
    assert (tables_holding(MARKER), sorted(tables_holding(NAME))) == ([], ["ingest_auditentry", "ingest_streamremoval"])
    assert rows_of("kept") == before
    assert AuditEntry.objects.get(action="remove_stream", stream=NAME).note == "retired"


def test_it_refuses_what_is_unknown_or_in_use(inbox):
    inbox(LATEST)
    with pytest.raises(CommandError, match="no stream"):
        remove("--yes")
    inbox(LATEST, name=NAME).send({"id": "invalid"})
    with pytest.raises(CommandError, match="streams file"):
        remove("--yes")
    operation = control.start(control.create(Action.REDRIVE, Selection(), "tester").pk, "tester")
    take_out(inbox)
    with pytest.raises(CommandError, match=f"Operation {operation.pk} "):
        remove("--yes")
    control.cancel(operation.pk, "tester")
    # The service has not been reloaded.
    Stream.objects.filter(name=NAME).update(is_removed=False)
    with pytest.raises(CommandError, match="reload"):
        remove("--yes")


def test_it_asks_first(inbox, monkeypatch):
    inbox(LATEST, name=NAME).send(event("a", 1))
    take_out(inbox)
    before = rows_of(NAME)
    with pytest.raises(CommandError, match="--yes"):
        remove()
    monkeypatch.setattr(sys, "stdin", answers := io.StringIO("n\ny\n"))
    answers.isatty = lambda: True
    remove("--dry-run", "--yes")
    remove()
    assert rows_of(NAME) == before
    remove()
    assert not any(rows_of(NAME).values())


def test_an_interrupted_removal_resumes_and_a_new_stream_of_the_name_passes_the_old_revisions(inbox, monkeypatch):
    monkeypatch.setattr(streams, "PAGES_PER_STEP", 1)
    stream = inbox(LATEST, name=NAME)
    stream.store(*(event(f"other{number}", 1) for number in range(300)))
    stream.send(*(event("a", version) for version in (1, 2, 3)))
    take_out(inbox)
    streams.begin(NAME, "tester", "")
    for table, _, rows in streams.delete_rows(NAME):
        assert rows < 300
        if table == "ingest_projection" and stream.aggregate("a") is None:
            break
    with pytest.raises(ConfigError, match="remove_stream"):
        inbox(LATEST, name=NAME)
    remove("--yes")
    inbox(LATEST, name=NAME).send(event("a", 1))
    assert (stream.events.count(), stream.counts("applied"), stream.aggregate("a").revision) == (1, (1,), 4)
