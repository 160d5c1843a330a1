"""The ways of reaching a destination.

Each is a folder with a `policy`, which holds its keys and its words, and a `transport`, which sends.
One line in `ingest.streams.config.destination.TRANSPORTS` registers it.
"""
