"""Reads that span features: events, search, disorder and health. None of them scans."""
