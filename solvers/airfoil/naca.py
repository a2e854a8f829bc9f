"""NACA 4- and 5-digit sections (NACA Reports 460 and 537)."""

import re

import numpy as np

from flowuq.errors import FlowUQError

_NAME = re.compile(r"\s*(?:naca[\s_-]*)?([0-9]{4,5})\s*", re.IGNORECASE)

# The second and third of five digits -> (station m, k1, k2 / k1) at a design lift of 0.3.
_MEAN_LINES = {
    "10": (0.0580, 361.4, 0.0),
    "20": (0.1260, 51.64, 0.0),
    "30": (0.2025, 15.957, 0.0),
    "40": (0.2900, 6.643, 0.0),
    "50": (0.3910, 3.230, 0.0),
    "21": (0.1300, 51.99, 0.000764),
    "31": (0.2170, 15.793, 0.00677),
    "41": (0.3180, 6.520, 0.0303),
    "51": (0.4410, 3.191, 0.1355),
}


def naca_digits(name: str) -> str | None:
    """The digits of a name such as "NACA 2412" or "23012"; None for any other text."""
    match = _NAME.fullmatch(name)
    return match[1] if match else None


def naca_coordinates(name: str, points: int = 201, upright: bool = False) -> np.ndarray:
    """The outline, (points, 2), cosine-spaced, with the definition's open trailing edge.

    Thickness is laid off at right angles to the mean line, which runs from (0, 0) to (1, 0).
    With `upright` it is laid off vertically, as XFOIL's NACA command does.
    """
    digits = naca_digits(name)
    if digits is None:
        raise FlowUQError(f"{name!r} is not a NACA name. Give 4 or 5 digits, as in NACA2412.")
    if digits.endswith("00"):
        raise FlowUQError(f"NACA {digits} has no thickness. The last two digits give it, in %.")
    turn = np.linspace(0, 2 * np.pi, points)
    x = (1 + np.cos(turn)) / 2
    profile = 0.2969 * np.sqrt(x) + np.polyval([-0.1015, 0.2843, -0.3516, -0.1260, 0], x)
    offset = np.sign(np.pi - turn) * int(digits[-2:]) / 20 * profile
    mean_line = _four_digit_mean_line if len(digits) == 4 else _five_digit_mean_line
    camber, slope = mean_line(digits, x)
    tilt = 0 if upright else np.arctan(slope)
    return np.column_stack([x - offset * np.sin(tilt), camber + offset * np.cos(tilt)])


def _four_digit_mean_line(digits: str, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Height and slope of two parabolas that meet at their crest."""
    height, crest = int(digits[0]) / 100, int(digits[1]) / 10
    if height and not crest:
        raise FlowUQError(
            f"NACA {digits} has camber but no place for it. The second digit must be 1 to 9."
        )
    reach = np.where(x < crest, crest, 1 - crest)
    return height * (1 - ((x - crest) / reach) ** 2), -2 * height * (x - crest) / reach**2


def _five_digit_mean_line(digits: str, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Height and slope of a cubic that joins a straight line, or a reflexed cubic, at x = m."""
    if digits[1:3] not in _MEAN_LINES:
        raise FlowUQError(
            f"NACA {digits} is not a 5-digit section: its second and third digits must be one of "
            f"{', '.join(_MEAN_LINES)}. For other families, give a coordinate file."
        )
    joint, k1, reflex = _MEAN_LINES[digits[1:3]]
    scale = k1 / 6 * int(digits[0]) / 2
    cubic = np.where(x < joint, 1.0, reflex)
    fall = reflex * (1 - joint) ** 3 + joint**3
    return (
        scale * (cubic * (x - joint) ** 3 - fall * x + joint**3),
        scale * (3 * cubic * (x - joint) ** 2 - fall),
    )
