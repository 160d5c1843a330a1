"""Replays a stream into an isolated generation of its projection, in small steps that each commit.

1. `seeds` notes each live aggregate's revision, and lists the events in the order of folding.
2. `pages` folds them, and `skips` notes the versions that it passes over.
3. `comparison` folds again each aggregate whose live revision has changed since, and compares every row.
4. `promotion` does so until little is left, locks the workers out for the rest, and switches the generation.
5. `cleanup` deletes what is left, however it ended.

`code` tells which code a process runs, so that one replay never holds the results of two.
"""
