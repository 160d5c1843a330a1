"""Removes an aggregate's content for good."""
