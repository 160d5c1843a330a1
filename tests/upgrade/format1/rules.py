"""The projectors that the dump was written under."""

from pathlib import Path

import ingest


def history(state, event):
    if event.data.get("reject"):
        raise ingest.Invalid("the amount is negative")
    if event.data.get("needs_fix") and not Path(__file__).with_name("fixed").exists():
        raise RuntimeError("the rate is missing")
    return {"seen": [*(state or {"seen": []})["seen"], event.data["n"]]}


def total(state, event):
    return {"sum": (state or {"sum": 0})["sum"] + event.data["n"]}
