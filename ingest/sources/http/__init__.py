"""`POST /in/<stream>`."""
