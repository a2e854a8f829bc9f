"""What a stalled section does, which neither XFOIL nor the measurements say.

Their drag ends at the stall, and their lift a few degrees later. With no suction left at its nose
a section is a flat plate. Its force, Cn = 1.98 sin α / (0.56 + 0.44 |sin α|), is square to the
chord, and acts at the centre of pressure of Kirchhoff's free-streamline flow.
"""

import numpy as np

from flowuq.polars.bands import Loads
from flowuq.solvers.airfoil.outline import compiled

DEEP = 28.0  # degrees at which a section is half taken for a plate, whatever its lift
PLATE_DOUBT = (0.25, 0.3, 0.06)  # in lift, the logarithm of drag, and moment
# The share of its inviscid lift that a section keeps as the suction goes, and how gradually.
KEPT_AT_STALL, GRADUAL = 0.5, 0.05
KEPT_DOUBT = 0.07  # thin sections lose their suction with more of their lift left than thick ones


def with_stall(
    mean: np.ndarray,
    scatter: np.ndarray,
    doubt: np.ndarray,
    inviscid_lift: np.ndarray,
    incidence: np.ndarray,
) -> Loads:
    """Drag rises to the plate's as lift is lost, and all loads become the plate's at steep angles.

    Each end of drag's band goes by the other end of lift's. So wherever the section may have
    stalled, the band reaches up to a stalled drag, and its lower end stays that of attached flow.
    """
    loads = np.array([mean, scatter, doubt, 0 * mean])
    attached = _stall(loads, inviscid_lift, incidence)
    return Loads(loads[0], loads[1], loads[2], loads[3], attached)


@compiled
def _stall(loads: np.ndarray, inviscid_lift: np.ndarray, incidence: np.ndarray) -> np.ndarray:
    """Changes `loads` in place, and returns `Loads.attached`."""
    mean, scatter, doubt, skew = loads[0], loads[1], loads[2], loads[3]
    attached = 1 / (1 + (incidence / DEEP) ** 12)
    for case, inviscid in enumerate(inviscid_lift):
        plate, shallow = _plate(np.radians(incidence[case])), attached[case]
        for load in range(3):
            mean[load, case] = plate[load] + shallow * (mean[load, case] - plate[load])
            scatter[load, case] *= shallow
            doubt[load, case] = np.sqrt(
                shallow * doubt[load, case] ** 2 + ((1 - shallow) * PLATE_DOUBT[load]) ** 2
            )

        # Near zero lift the share that is kept means nothing, and is taken to be all.
        kept = (mean[0, case] * inviscid + 0.25) / (inviscid**2 + 0.25)
        variance = (scatter[0, case] ** 2 + doubt[0, case] ** 2) / (inviscid**2 + 0.25)
        reach = 1.96 * np.sqrt(variance + KEPT_DOUBT**2)
        least, lost, most = _lost(kept + reach), _lost(kept), _lost(kept - reach)

        # A stall never lowers drag, and the plate says nothing of a drag that is far above its own.
        gap = plate[1] - mean[1, case]
        rise = (gap + np.sqrt(gap * gap + 0.01)) / 2
        spread = np.sqrt(scatter[1, case] ** 2 + doubt[1, case] ** 2)
        widening = (PLATE_DOUBT[1] - spread) * np.exp(gap - rise)
        below = spread + least * widening + (lost - least) * rise / 1.96
        above = spread + most * widening + (most - lost) * rise / 1.96
        mean[1, case] += lost * rise
        doubt[1, case] *= 1 - most
        scatter[1, case] = np.sqrt((above**2 + below**2) / 2 - doubt[1, case] ** 2)
        skew[1, case] = (above**2 - below**2) / 2
        attached[case] *= 1 - lost
    return attached


@compiled
def _plate(turn: float) -> tuple[float, float, float]:
    """Lift, the logarithm of drag, and moment."""
    sin, cos = np.sin(turn), np.cos(turn)
    size = np.sqrt(sin * sin + 1e-4)
    normal, arm = 1.98 * sin / (0.56 + 0.44 * size), 0.25 - 0.75 * cos / (4 + np.pi * size)
    return normal * cos, np.log(normal * sin + 1e-3), -normal * arm


@compiled
def _lost(kept: float) -> float:
    """The share of its suction that a section has lost, from that of its lift that it has kept."""
    return 1 / (1 + np.exp((kept - KEPT_AT_STALL) / GRADUAL))
