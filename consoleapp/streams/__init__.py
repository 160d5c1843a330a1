"""A stream's policy page, and the pages that it leads to."""
