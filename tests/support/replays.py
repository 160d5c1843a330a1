"""Replays, with their worker run by hand."""

from ingest.replay import control, runner


def finish(replay):
    while runner.step():
        pass
    replay.refresh_from_db()
    return replay


def replay(stream, name="trial", **options):
    return finish(control.start(stream.name, name, "tester", **options))


def promote(done):
    return finish(control.promote(done.pk, "tester"))


def diff(done):
    return {kind: count for kind, count in done.diff.items() if count}
