"""An `AirfoilModel`'s answers for a chunk of cases, as the columns that users get."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowuq.polars.airfoil_model import AirfoilModel
from flowuq.polars.bands import Loads
from flowuq.polars.cases import POINTS
from flowuq.polars.guide import SIDE, SIGNS, SURFACES, Guide, Sections, guide
from flowuq.polars.xfoil_level import Answer, surface_estimate
from flowuq.solvers.airfoil.conditions import Conditions, compressible_pressure, critical_mach
from flowuq.solvers.airfoil.panel import PotentialFlow, paper_lift
from flowuq.solvers.airfoil.xfoil import RESULTS

SURFACE_POINTS = 2 * (SIDE + 1)
LIFT_SLOPE = 6.8  # for each radian, inviscid, of a usual section
# Doubt about a real section's surface speed that its lift does not explain: a constant, and a part
# for each unit of doubt about lift.
SURFACE_DOUBT = (0.005, 0.2)

Columns = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Chunk:
    """Each of some airfoils in each of some flows."""

    model: AirfoilModel
    outlines: list[np.ndarray]
    sections: Sections
    shape: np.ndarray
    flow: Conditions
    guide: Guide
    answer: Answer
    tunnel: Loads | None
    """None if XFOIL is the reference."""

    @classmethod
    def of(
        cls,
        model: AirfoilModel,
        outlines: list[np.ndarray],
        flap: tuple[float, float],
        flow: Conditions,
        reference: str,
    ) -> Self:
        sections = Sections.of(outlines, [flap] * len(outlines))
        shape, case = np.divmod(np.arange(len(outlines) * len(flow)), len(flow))
        flow = flow[case]
        guided = guide(sections, shape, flow)
        answer = model.xfoil(guided, flow)
        tunnel = model.in_tunnel(guided, flow, answer) if reference == "tunnel" else None
        return cls(model, outlines, sections, shape, flow, guided, answer, tunnel)

    def loads(self, level: float) -> tuple[Columns, str]:
        """A row for each case, and one reason why some are outside training."""
        mean, spreads = self.answer.results.mean.copy(), np.array([self.answer.results.std] * 2)
        widths = self.model.xfoil.tails.half_widths(level)
        if self.tunnel:
            mean[:3], spreads[:, :3] = self.tunnel.mean, self.tunnel.spreads()
            widths[:3] = self.model.tunnel.tails.half_widths(level)
        below, above = spreads
        values = np.array([mean, (below + above) / 2, mean - widths * below, mean + widths * above])
        values[[0, 2, 3], 1] = np.exp(values[[0, 2, 3], 1].clip(-12, 1))
        values[1, 1] *= values[0, 1]
        values[2:, 3:] = values[2:, 3:].clip(0, 1)

        critical, outside, reason = self._limits()
        columns = banded("cl", values[:, 0])
        columns |= {"cl_panel": self._panel_lift(), "outside_training": outside}
        for index, name in enumerate(RESULTS[1:], 1):
            columns |= banded(name, values[:, index])
        return columns | {"mach_critical": critical}, reason

    def pressures(self, level: float) -> tuple[Columns, str]:
        """`SURFACE_POINTS` rows for each case, in Selig order."""
        known = surface_estimate(self.sections, self.shape, self.flow)
        speed, (theta, form) = self.model.xfoil.surface(self.answer, known)
        mean, std = speed.mean, speed.std
        # Both surfaces have the leading edge.
        mean[:, 0], std[:, 0] = SIGNS * (mean[0, 0] - mean[1, 0]) / 2, std[:, 0].mean(0)
        if self.tunnel:
            # The tunnel's departure in lift is spread as a change of angle would spread it.
            by_lift = SIGNS[..., None] * known[1] / LIFT_SLOPE * np.sqrt(1 - self.flow.mach**2)
            mean = mean + by_lift * (self.tunnel.mean[0] - self.answer.results.mean[0])
            lift_std = self.tunnel.spreads()[0, 0]
            unexplained = np.polyval(SURFACE_DOUBT[::-1], lift_std)
            std = np.sqrt(std**2 + (by_lift * lift_std) ** 2 + unexplained**2)

        def interval(level: float) -> list[np.ndarray]:
            reach = self.model.xfoil.pressure_tails.half_widths(level).item() * std
            speeds = np.abs(mean) + reach, np.maximum(np.abs(mean) - reach, 0)
            return [compressible_pressure(each, self.flow.mach) for each in speeds]

        lower, upper = interval(0.95)
        cp = [compressible_pressure(mean, self.flow.mach), (upper - lower) / 3.92, *interval(level)]
        nodes = self.sections.nodes[self.shape].T[SURFACES]
        _, outside, reason = self._limits()
        columns = {
            "side": np.array(["upper", "lower"])[:, None, None],
            "x": nodes.real,
            "y": nodes.imag,
            **banded("cp", np.array(cp)),
            "momentum_thickness": theta,
            "shape_factor": form,
            "outside_training": outside,
        }
        by_view = {name: np.broadcast_to(each, mean.shape) for name, each in columns.items()}
        return {name: np.r_[a[0, ::-1], a[1]].T.ravel() for name, a in by_view.items()}, reason

    def _limits(self) -> tuple[np.ndarray, np.ndarray, str]:
        """The critical Mach number, which cases are beyond it or beyond training, and why."""
        critical = critical_mach(self.answer.peak.max(0))
        outside, reason = self.model.outside(self.sections, self.shape, self.flow)
        if (sonic := self.flow.mach > critical).any():
            case = sonic.argmax()
            reason = (
                f"Mach {self.flow.mach[case]:g} is above the critical {critical[case]:.2f} at "
                f"{self.flow.alpha[case]:g}°, and shock waves are not modelled"
            )
        return critical, outside | sonic, reason

    def _panel_lift(self) -> np.ndarray:
        lift = self.guide.loads[0].reshape(len(self.outlines), -1).copy()
        for index, outline in enumerate(self.outlines):
            if len(outline) == POINTS and not self.sections.flap[index]:
                accurate = PotentialFlow.at_nodes(
                    self.sections.nodes[index], self.sections.basis[index]
                )
                lift[index] = paper_lift(outline, accurate, self.flow.alpha[: lift.shape[1]])
        return lift.ravel()


def banded(name: str, values: np.ndarray) -> Columns:
    """`values` has the mean, the standard deviation, and the interval's ends."""
    return dict(zip((name, f"{name}_std", f"{name}_lower", f"{name}_upper"), values, strict=True))
