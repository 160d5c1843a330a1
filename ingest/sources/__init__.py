"""The ways in. Each hands its events to `inbox.accept`."""
