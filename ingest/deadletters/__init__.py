"""Dead letters: finding them, and what an operator can do to one. Each action writes the audit log."""
