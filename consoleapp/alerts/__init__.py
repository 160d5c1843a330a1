"""Open and closed alerts."""
