import logging


class UnknownHost(logging.Filter):
    """Makes Django's traceback for an unknown Host header one line, which names the variable to set."""

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = record.getMessage().replace("ALLOWED_HOSTS", "INORDER_HOSTS"), ()
        record.exc_info = None
        return True
