"""One aggregate, and starting it from a baseline or erasing it."""
