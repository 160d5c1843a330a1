"""Loads what the ordering rules need to know about the aggregates of some batches. Each read serves all of them."""
