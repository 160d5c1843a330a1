"""What needs attention, and how each stream and destination is doing."""
