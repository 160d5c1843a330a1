"""Debezium's messages, as its connectors write them."""

import json
from typing import NamedTuple

from django.utils import timezone

from ingest.inbox import accept
from ingest.inbox.reader import read_message
from ingest.streams import broker

DEBEZIUM = 'preset = "debezium"'
UNAVAILABLE = "__debezium_unavailable_value"
T0 = 1_700_000_000_000


def wal(lsn, last_commit=None):
    sequence = json.dumps([last_commit and str(last_commit), str(lsn)])
    return {"db": "shop", "schema": "public", "table": "t", "lsn": lsn, "sequence": sequence, "ts_ms": T0}


def binlog(file, pos, row=0):
    return {"db": "public", "table": "t", "file": f"bin.{file:06}", "pos": pos, "row": row, "gtid": None, "ts_ms": T0}


def change(op, source, **row):
    source = wal(source) if isinstance(source, int) else source
    sides = {"before": row if op == "d" else None, "after": row if op in "rcu" else None}
    return {"op": op, **sides, "source": source, "ts_ms": T0}


def wrapped(value):
    return {"schema": {"type": "struct"}, "payload": value}


class Message(NamedTuple):
    value: dict | None
    key: dict | None = None
    headers: dict = {}

    def store(self, stream, offset):
        """As the Kafka consumer does."""
        headers = broker.place("topic", 0, offset, T0, self.key and json.dumps(self.key))
        headers |= {name: json.dumps(value) for name, value in self.headers.items()}
        if self.value is None:
            headers[broker.TOMBSTONE] = "true"
        body = b"" if self.value is None else json.dumps(self.value).encode()
        accept.store(stream.policy, [read_message(stream.policy, body, headers, None, timezone.now())])
