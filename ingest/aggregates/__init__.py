"""One aggregate: its state, history and gaps, and the corrections that an operator can make to it."""
