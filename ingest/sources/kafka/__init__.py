"""Reads topics into their streams. confluent-kafka is an extra, so call `client.check` before importing the rest."""
