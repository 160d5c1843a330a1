"""Projectors whose behaviour each event's data chooses."""

import time

import ingest
from ingest.streams.presets import Preset
from tests.support.stopwatch import STOPWATCH

# Stands in for deploying a fix: an event that `needs` a name fails until the name is here.
FIXED = set()
THIN = Preset(title="A sender of thin events", is_partial=lambda event: event["body"].get("type") == "thin")


def history(state, event):
    """Keeps every `n` in the order applied, so that a repeat, a loss or a swap shows."""
    state = state or {"seen": []}
    state["seen"].append(event.data["n"])
    if event.data.get("reject"):
        raise ingest.Invalid("the amount is negative")
    if "needs" in event.data and event.data["needs"] not in FIXED:
        raise RuntimeError(f"{event.data['needs']} is missing")
    if event.data.get("not_after") in state["seen"]:
        raise RuntimeError("the account is closed")
    if event.data.get("hang"):
        time.sleep(60)
    STOPWATCH.seconds += float(event.data.get("takes", 0))
    return state


def total(state, event):
    return {"sum": (state or {"sum": 0})["sum"] + event.data["n"]}


def evaluate(state, event):
    """Returns the value of an expression that the test wrote."""
    return eval(event.data["code"])


def tenfold(state, event):
    """`history` after a change of mind about the aggregates whose id starts with x."""
    if event.aggregate_id.startswith("x"):
        event.data["n"] *= 10
    return history(state, event)


def to_cents(data):
    return {"n": int(data["dollars"] * 100)}


def keys(state, event):
    return {"keys": sorted(event.data)}
