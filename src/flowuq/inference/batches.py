"""Takes checked rows through the predictor, in pieces that keep the memory bounded."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from flowuq.inference.assimilation import Correction
from flowuq.inference.conditioning import Conditioner, Stretch
from flowuq.inference.following import Follower
from flowuq.inference.history import Checked
from flowuq.numerics.chunks import row_chunks
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.process.guess import guessed_process
from flowuq.uncertainty.process.simulation import Coherence

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate

# Chunks that fit the processor's cache, unless so few frames would not repay reading the basis.
CHUNK_VALUES, LARGEST_CHUNK_VALUES, FEWEST_FRAMES = 2**20, 2**24, 128
BATCH_ROWS = 1024
"""Predictors work on this many rows at once."""


def standardised_chunks(
    surrogate: "Surrogate",
    checked: Checked,
    rows: Tensor,
    samples: int,
    conditioner: Conditioner | Follower,
    correction: Correction | None,
    is_joint: bool,
) -> Iterator[tuple[slice, Distribution]]:
    """Calibrated predictions for a few of the `rows` at a time, with room for `samples` of each."""
    shape, series, process = surrogate.shape, checked.series, surrogate.process
    # Marginals alone are made dense a tile at a time, so their chunks may be longer.
    frames = FEWEST_FRAMES if is_joint or correction else 2 * FEWEST_FRAMES
    values = min(max(CHUNK_VALUES, frames * shape.layout.size), LARGEST_CHUNK_VALUES)
    moves = series.moves(rows, surrogate.time_step)
    for batch in row_chunks(len(rows), 1, BATCH_ROWS):
        own = rows[batch]
        inputs = checked.inputs(own, conditioner.offsets)
        noise, margin = checked.noise[own], checked.margin[own]
        time = None if series.time is None else series.time[own.numpy()]
        remote = surrogate.remoteness(inputs.windows[:, 0], noise, time)
        stretches: Iterator[Stretch]
        if isinstance(conditioner, Follower):
            depth = torch.from_numpy(checked.depth[checked.places[own.numpy()]])
            allowed = noise * margin[:, None]
            stretches = conditioner.stretches(inputs, allowed, depth, correction, batch.start)
        else:
            stretches = conditioner.stretches(inputs, noise, margin, is_joint)
        for stretch, parts, doubts in stretches:
            first, count = batch.start + stretch.start, stretch.stop - stretch.start
            for chunk in row_chunks(count, shape.width * (1 + samples), values):
                among_all = slice(first + chunk.start, first + chunk.stop)
                raw = parts(chunk)
                if samples and not (process or among_all.start):
                    process = guessed_process(raw, shape.layout, shape.step_count)
                prediction = surrogate.calibrated(raw, remote[stretch][chunk])
                if process:
                    coherence = Coherence(process.with_drift, moves[among_all])
                    prediction = prediction.changed(coherence=coherence)
                doubt = doubts(chunk) if doubts else None
                yield among_all, doubt.added_to(prediction) if doubt else prediction
