"""Parameters to a whole evolution, by regression in a frame that moves with the pattern."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from flowuq.datamodules.examples import Frames, Inputs, Scaling, Targets
from flowuq.datamodules.snapshots import allocate
from flowuq.models.base import Fit, Model, Predictor
from flowuq.models.symmetry.canvas import Canvas
from flowuq.models.symmetry.drift import Phases, fit_drift
from flowuq.models.symmetry.templates import LEAST_STD
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.sampling import stratified_indices
from flowuq.uncertainty.distribution import Distribution

if TYPE_CHECKING:
    from flowuq.datamodules.problem import Problem
    from flowuq.trainer import Trainer

MOST_PATTERNS = 32
MOST_PATTERN_VALUES = 2**25


@dataclass(frozen=True, eq=False)
class DriftPredictor(Predictor):
    lags: int
    canvas: Canvas
    drift: Tensor
    """(steps, parameters, periodic axes)."""
    shape: Predictor
    """Predicts the whole canvas in the moving frame, less `centre`."""
    centre: Tensor
    """(variables × cells,)."""
    variance: Tensor
    """(steps, variables, cells): of the held-out errors, in the moving frame."""
    patterns: Tensor
    """(patterns, steps, variables, cells): some of those errors, scaled to add up to that."""

    def __call__(self, inputs: Inputs) -> Distribution:
        return self.placed(self.shape(inputs), _distances(inputs.parameters, self.drift))

    def placed(self, shape: Distribution, distances: Tensor) -> Distribution:
        """Move a prediction of the moving frame by `distances`, (rows × steps, periodic axes)."""
        group, rows = self.canvas.group, len(shape.loc)
        frames = shape.mean.view(len(distances), -1) + self.centre
        mean = group.translate(frames.view(len(frames), -1, group.cells), distances)
        mean = mean.view(rows, -1, group.cells)
        elements = group.nearest_elements(distances).view(rows, -1)

        def by_whole_cells(row: int, moving: Tensor) -> Tensor:
            """(count, steps, variables, cells) → (count, steps × variables, cells)."""
            index = group.source(elements[row])[:, None].expand_as(moving)
            return moving.gather(3, index).flatten(1, 2)

        def draw(row: int, count: int, generator: torch.Generator) -> Tensor:
            normal = torch.randn(count, len(self.patterns), generator=generator)
            return by_whole_cells(row, torch.tensordot(normal, self.patterns, 1))

        variance = torch.cat([by_whole_cells(row, self.variance[None]) for row in range(rows)])
        share = shape.epistemic_share.mean(1)[:, None, None].expand_as(mean)
        return self.canvas.distribution(mean, variance, share, draw)


def fit_moving_frame(problem: "Problem", canvas: Canvas, shapes: Model, trainer: "Trainer") -> Fit:
    """Learn the drift, take it out of every frame, and let the model `shapes` learn the rest."""
    targets, parameters = problem.targets, problem.inputs(1).parameters
    rows, steps = targets.index.shape
    phases = [
        Phases.of(canvas.group, canvas.paint(targets.frames[frames.numpy(), :]))
        for frames in targets.index.T
    ]
    drift = fit_drift(phases, parameters, torch.ones(rows, dtype=torch.bool))
    # A drift that only fits by chance must show in the held-out errors.
    distances = parameters.new_empty(rows, steps, len(canvas.group.periodic))
    for fitted, held in zip(problem.fitted, problem.held, strict=True):
        own = _distances(parameters[held], fit_drift(phases, parameters, fitted))
        distances[held] = own.unflatten(0, (-1, steps))

    moving = _in_moving_frame(problem, canvas, _distances(parameters, drift))
    fit = shapes.fit(replace(problem, targets=moving, modes=None), trainer)

    def errors(some: Tensor) -> Tensor:
        return (fit.held_out(some).mean - moving[some]).view(len(some), steps, canvas.variables, -1)

    chunks = [torch.arange(rows)[chunk] for chunk in row_chunks(rows, moving.width)]
    squares = (errors(some).square().sum(0) / rows for some in chunks)
    variance = sum(squares, torch.tensor(LEAST_STD**2))
    kept = min(MOST_PATTERNS, max(4, MOST_PATTERN_VALUES // moving.width))
    patterns = errors(stratified_indices(rows, kept)) + 1e-12
    predictor = DriftPredictor(
        lags=1,
        canvas=canvas,
        drift=drift,
        shape=fit.predictor,
        centre=moving.frames.scaling.centre,
        variance=variance,
        patterns=patterns / patterns.norm(dim=0) * variance.sqrt(),
    )

    def held_out(some: Tensor) -> Distribution:
        return predictor.placed(fit.held_out(some), distances[some].flatten(0, 1))

    return Fit(predictor, held_out, choices=fit.choices)


def _distances(parameters: Tensor, drift: Tensor) -> Tensor:
    """(rows × steps, periodic axes), in cells."""
    return torch.einsum("rp,spa->rsa", parameters, drift).flatten(0, 1)


def _in_moving_frame(problem: "Problem", canvas: Canvas, distances: Tensor) -> Targets:
    """The targets over the whole canvas, each frame moved back by its distance."""
    index, width = problem.targets.index, canvas.variables * canvas.group.cells
    values = allocate((index.numel(), width), canvas.lift.numpy().dtype)
    for chunk in row_chunks(*values.shape):
        frames = problem.targets.frames[index.flatten()[chunk].numpy(), :].nan_to_num()
        values[chunk] = canvas.group.translate(canvas.paint(frames), -distances[chunk]).flatten(1)
    centre = torch.from_numpy(values.mean(0, dtype=float)).float()
    moved = Frames(values, Scaling(centre, torch.ones(width)), has_gaps=False)
    return Targets(moved, torch.arange(index.numel()).view_as(index))
