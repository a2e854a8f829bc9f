"""A small kernel model of the whole field, to judge sets of sensors by."""

from dataclasses import dataclass, field

from torch import Tensor

from flowuq.datamodules import tasks
from flowuq.datamodules.examples import Targets
from flowuq.datamodules.noise import Noise
from flowuq.datamodules.problem import pose
from flowuq.datamodules.sensors import Sensors
from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.split import Split
from flowuq.models.linear.gp import GaussianProcess
from flowuq.models.linear.weighting import Blending
from flowuq.numerics.sampling import stratified_indices
from flowuq.trainer import Trainer

MODEL = GaussianProcess(
    rank=64,
    widths=(4.0,),
    centres=128,
    recency=0.0,
    windows=(2, 4),
    history_gain=0.9,
    kalman_modes=64,
    kalman_ridges=(1e-4, 1e-3),
    regions=0,
    blending=Blending(evenness=0.01, least_weight=0.03, rank_tolerance=1e-3, drift=0),
)
MOST_HISTORY = 11
MOST_ERRORS = 2**26


@dataclass(eq=False)
class QuickModel:
    """Every fit shares the first one's standardised targets, and so their POD."""

    training: Snapshots
    noise: Noise
    split: Split
    history: int
    seed: int
    targets: Targets | None = field(default=None, init=False)

    def held_out(self, sensors: Sensors, most_rows: int) -> tuple[Tensor, Tensor, Tensor]:
        """Its errors and the truth, both (rows, points) and standardised, and their unit."""
        problem = pose(
            self.training,
            sensors,
            tasks.Field(modes=None, time_stamp=False).examples(self.training, sensors),
            noise=self.noise,
            split=self.split,
            history=min(self.history, MOST_HISTORY),
            modes=None,
            seed=self.seed,
            targets=self.targets,
        )
        self.targets = targets = problem.targets
        fit = MODEL.fit(problem, Trainer("cpu", 1, "32-true", None))
        rows = stratified_indices(
            len(problem.blocks), min(most_rows, max(32, MOST_ERRORS // targets.width))
        )
        truth = targets[rows]
        return fit.held_out(rows).mean - truth, truth, targets.frames.scaling.unit
