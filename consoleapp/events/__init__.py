"""The lists of what arrived, and one event."""
