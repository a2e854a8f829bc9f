"""The guide for fields: gappy POD's estimate of the coefficients."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from flowuq.errors import FlowUQError
from flowuq.models.linear.blend import Expert
from flowuq.models.pgml.theory import Guidance, Known, Theory

if TYPE_CHECKING:
    from flowuq.datamodules.problem import Problem
    from flowuq.trainer import Trainer


@dataclass(frozen=True)
class GappyEstimate(Theory):
    least_squares: Expert
    rank: int

    @classmethod
    def fit(cls, problem: "Problem", trainer: "Trainer") -> Self:
        from flowuq.models.linear.gappy_pod import GappyPOD

        if not GappyPOD.expresses(problem):
            raise FlowUQError(
                "model=pgml is guided by gappy POD here, which needs sensors that read the very "
                "field it rebuilds. Name another model.theory, or use model=ensemble."
            )
        return cls(*GappyPOD(rank=None).least_squares(problem, trainer))

    def __call__(self, known: Known) -> Guidance:
        return Guidance(self.least_squares(known.standardised)[:, : self.rank].numpy())
