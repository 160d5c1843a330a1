"""What an operator can do to a whole stream: settle a change of its policy, and pause it."""
