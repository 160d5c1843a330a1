"""Log lines: text on a terminal, and one JSON object each anywhere else. Neither quotes an exception or a path."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from ingest.values import safe_errors

# What Inorder's own code passes as `extra`.
_EXTRAS = ("stream", "error", "traceback")


class Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC)
        message, extras = _message(record), {key: getattr(record, key) for key in _EXTRAS if hasattr(record, key)}
        if record.exc_info and (error := record.exc_info[1]):
            extras |= safe_errors.fields(error)
        if sys.stderr.isatty():
            return f"{at:%F %T} {record.levelname} {record.name}: {message}\n{extras.get('traceback', '')}".rstrip()
        line = {"time": at.isoformat(timespec="milliseconds"), "level": record.levelname.lower(), "logger": record.name}
        return json.dumps(line | {"pid": record.process, "message": message} | extras, default=str)


class UnknownHost(logging.Filter):
    """Makes Django's traceback for an unknown Host header one line, which names the variable to set."""

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = record.getMessage().replace("ALLOWED_HOSTS", "INORDER_HOSTS"), ()
        record.exc_info = None
        return True


def _message(record: logging.LogRecord) -> str:
    request = getattr(record, "request", None)

    def safe(value: Any) -> Any:
        if isinstance(value, BaseException):
            return safe_errors.describe(value)
        if isinstance(value, str) and value == getattr(request, "path", None):
            # A path can hold a sign-in link's secret. Its pattern does not.
            match = getattr(request, "resolver_match", None)
            return f"/{match.route}" if match else "an unknown path"
        return value

    arguments = tuple(map(safe, record.args)) if isinstance(record.args, tuple) else record.args
    return str(safe(record.msg)) % arguments if arguments else str(safe(record.msg))
