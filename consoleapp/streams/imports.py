"""What an import leads to, in words."""

from collections.abc import Iterator

from consoleapp.ui.words import counted
from ingest.sources.files.imports import ImportCounts
from ingest.streams import Policy
from ingest.values import durations


def consequences(policy: Policy, tally: ImportCounts, dry_run: bool) -> Iterator[str]:
    will = "would" if dry_run else "will"
    if not tally.total and not tally.stopped:
        yield "The file holds no events."
    elif tally.total and not (tally.accepted or tally.new_letters):
        yield "The stream has all of these already, so nothing changes."
    if tally.new_letters:
        yield f"{counted(tally.new_letters, 'event')} {will} wait in the dead letters."
    if tally.accepted and policy.ordering == "sequence":
        timeout = durations.show(policy.gap_timeout)
        yield f"Any gap that is still open {will} time out {timeout} after the import's end, and not before."
    if tally.accepted and policy.destinations and policy.mode == "enforce":
        names = ", ".join(destination.name for destination in policy.destinations)
        yield f"As with live events, what they lead to {will} be sent to {names}."
