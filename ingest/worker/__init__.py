"""The processes that do the background work."""
