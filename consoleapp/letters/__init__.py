"""Dead letters: their list, and what can be done to one."""
