"""The one exception that users are meant to read."""


class FlowUQError(ValueError):
    """Bad input or settings. The message says what was found, where, and what to change.

    Commands print it without a traceback and exit with a non-zero status.
    """
