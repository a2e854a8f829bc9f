"""Splitting a cloud of points into compact groups."""

import numpy as np


def compact_groups(places: np.ndarray, count: int) -> list[np.ndarray]:
    """The indices of `count` groups of (points, axes) places, about equally many in each.

    A group is cut across its widest axis, as in a k-d tree, so neighbours in the list are near.
    """

    def cut(members: np.ndarray, parts: int) -> list[np.ndarray]:
        if parts <= 1:
            return [members]
        own = places[members]
        along = own[:, (own.max(0) - own.min(0)).argmax()]
        half, ordered = parts // 2, members[along.argsort(kind="stable")]
        first = len(members) * half // parts
        return cut(ordered[:first], half) + cut(ordered[first:], parts - half)

    return cut(np.arange(len(places)), min(count, len(places)))
