"""Stores each event once, whichever source it came from."""
