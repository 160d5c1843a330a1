"""Calls a Python function, in the transaction that records the delivery."""
