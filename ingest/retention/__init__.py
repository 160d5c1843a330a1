"""Deletes what is no longer needed.

`sweep` goes through each stream in short steps. For `keep_for`, `compaction` folds old events into baselines and
`removal` deletes them.
"""
