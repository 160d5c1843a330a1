"""Sends events and states on. Apply fills the `outbox`, and the `sender` takes messages from it to the `transports`."""
