"""The mark of a class that a saved model may hold."""


class Stored:
    """Marks a dataclass from outside flowuq that may be part of a saved model."""
