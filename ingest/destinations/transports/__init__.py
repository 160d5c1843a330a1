"""The ways of reaching a destination."""
