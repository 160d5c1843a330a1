"""Writes that several features share: state moves, counts, tasks and wake-ups."""
