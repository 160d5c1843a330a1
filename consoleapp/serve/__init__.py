"""`serve` and `web`: check what could stop the service, then run and reload its processes."""
