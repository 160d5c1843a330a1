"""Aggregates that wait behind a gap."""
