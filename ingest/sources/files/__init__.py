"""Files of events: `reader` finds their messages, `exports` knows other tools' formats, and `imports` stores them."""
