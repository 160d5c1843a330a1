"""Replays a stream into an isolated generation of its projection, in small steps that each commit.

1. `listing.seed` notes each live aggregate's revision, and `listing.list_events` puts the events in folding order.
2. `folding` sends them through `ordering.decide`, and `skips` notes the versions that it passes over.
3. `comparing` folds again each aggregate whose live revision has moved since, and compares every row.
4. `promoting` does so until little is left, keeps the workers out for the rest, and flips the generation.
5. `ending` clears away what is left, however it ended.

`code` tells which code a process runs, so that one replay never holds the results of two.
"""
