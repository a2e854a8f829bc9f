"""`sensors.placement=moving`: observations of known fields at fresh random places in each step."""

import numpy as np
import pandas as pd
import torch

from flowuq.datamodules.examples import Examples
from flowuq.datamodules.observations import Observations
from flowuq.datamodules.problem import Problem
from flowuq.errors import FlowUQError
from flowuq.evaluation.scores import Scores
from flowuq.inference.assimilation import Assimilation, Correction
from flowuq.inference.surrogate import Surrogate
from flowuq.numerics.chunks import row_chunks
from flowuq.training.observing import with_process
from flowuq.training.pipeline import Pipeline, TrainingResult

VALIDATION_STEPS = 100


def moving_points(
    pipeline: Pipeline, problem: Problem, surrogate: Surrogate, examples: Examples, rows: np.ndarray
) -> Correction:
    """Noisy values of the first variable in the consecutive `rows` of `examples`."""
    assimilation = Assimilation(surrogate, surrogate.future)
    noise, count = pipeline.noise, pipeline.sensors.moving
    allowed = torch.from_numpy(pipeline.sensors.allowed_points(problem.snapshots)).nonzero()[:, 0]
    if count > len(allowed):
        raise FlowUQError(
            f"{count} sensors were asked for, but only {len(allowed)} points can take one. "
            "Ask for fewer."
        )
    generator = problem.generator("moving sensors")
    places = [allowed[torch.randperm(len(allowed), generator=generator)[:count]] for _ in rows]
    step, columns = torch.arange(len(rows)).repeat_interleave(count), torch.cat(places)
    truth = examples.frames[examples.index[rows, 0][step.numpy()], columns.numpy()]
    level = noise.typical_level if noise.test_level is None else noise.test_level
    std = level * torch.from_numpy(noise.reference(problem.snapshots))[columns]
    value = torch.from_numpy(truth) + std * noise.draw(std.shape, generator)
    observations = Observations.at_points(step, columns, value, std.square())
    series, asked = examples.series, examples.asked[rows]
    moves = asked.diff(prepend=asked[:1])
    moves = moves.where(moves < series.depth[asked], 0)
    time = None if series.time is None else series.time[asked.numpy()]
    return Correction(assimilation, observations[value.isfinite()], moves.tolist(), time)


def as_table(observations: Observations, examples: Examples) -> pd.DataFrame:
    """Observations of single points as `flowuq predict` takes them, with the row of each."""
    layout, series = examples.layout, examples.series
    assert series.time is not None
    rows = examples.asked[observations.step].numpy()
    table = pd.DataFrame({"row": observations.step.numpy(), "time": series.time[rows]})
    if series.trajectory is not None:
        table["trajectory"] = series.trajectory[rows]
    table[list(layout.axes)] = layout.positions[observations.columns[:, 0].numpy()]
    if len(layout.variables) > 1:
        table["variable"] = layout.variables[0]
    return table.assign(
        value=observations.value.numpy(), noise=observations.variance.sqrt().numpy()
    )


def validation_scores(pipeline: Pipeline, training: TrainingResult) -> Scores:
    """On the end of the last held-out block, with a process that was fitted without that block."""
    problem, fit, blocks = training.problem, training.fit, training.held_out_blocks
    surrogate, is_last = training.surrogate, blocks == blocks.max()
    if pipeline.process:
        others = blocks.masked_fill(is_last, -1)
        surrogate = with_process(surrogate, pipeline.process, problem, fit, others)
    rows = is_last.nonzero()[-VALIDATION_STEPS:, 0]
    correction = moving_points(pipeline, problem, surrogate, problem.examples, rows.numpy())
    chunks = (
        (chunk, surrogate.calibrated(fit.held_out(rows[chunk])))
        for chunk in row_chunks(len(rows), surrogate.shape.width, 2**19)
    )
    scores = Scores(surrogate.row_scaling.centre)
    for chunk, prediction in correction(chunks):
        scores.add(surrogate.physical(prediction), problem.examples.truth(rows[chunk].numpy()))
    return scores
