"""The probability that an interval is to hold."""

from flowuq.errors import FlowUQError


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise FlowUQError(
            f"The level is {level:g}. Give a probability between 0 and 1, such as 0.95."
        )
