"""Reads Kafka topics into their streams. Start at `source`."""
