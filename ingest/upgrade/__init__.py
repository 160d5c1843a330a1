"""Carries a stream that was stored in format 1 forward, with no pause and no operator.

1. `streams` does so for its policy, at the first activation.
2. `events` reads a changed preset's events again, and gives them their new aggregates, versions and fingerprints.
3. `states` rebuilds the aggregates that this touched.

`steps` runs the last two in the background. How format 1 read an event is in `streams.format1`.
"""
