"""A stream's configuration, and how it reads a request.

`config` turns the streams file into typed and frozen policies. Under a policy, `verify` and `signatures` know the
sender, and `reading` finds an event's `fields` in its bytes. `presets` does both for particular senders.
"""

from ingest.streams.config.loader import Configuration, configuration, load
from ingest.streams.config.policy import Policy
from ingest.streams.config.problems import ConfigError

__all__ = ["ConfigError", "Configuration", "Policy", "configuration", "load"]
