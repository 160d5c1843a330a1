"""Deletes what is no longer needed.

`sweep` goes through each stream in short steps. For `keep_for`, `compaction` folds old events into baselines and
`removal` deletes them. `expiry` does the work of `dedupe_for`, and `streams` deletes a whole stream.
"""
