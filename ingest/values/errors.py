class Invalid(Exception):
    """The event itself is wrong, so trying again cannot help. It becomes a dead letter at once."""


class BadRequest(Exception):
    """The action was asked for wrongly. The message is for the operator."""


class Conflict(Exception):
    """The item is not, or no longer, in a state for the action."""


class NotFound(Conflict):
    pass
