"""Airfoil loads against NeuralFoil, and an ensemble in one batch against its members in turn."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from airfoils import uiuc
from peers import neuralfoil
from timing import Ratio, race

import flowuq
from flowuq.experiment import config, runner


def polars() -> Iterator[Ratio]:
    outlines = [outline for _, outline in islice(uiuc(), 1100)]
    rng = np.random.default_rng(0)
    many = 10 ** rng.uniform(5.5, 7, 100_000), rng.uniform(-10, 15, 100_000)
    one = np.array(3e6), np.arange(-10.0, 16)
    # Each round gets shapes that are new, so that nothing is remembered.
    for work, rounds, flow, target in [
        ("100,000 cases of one airfoil", outlines[:3], many, 2),
        ("one polar of 26 angles", outlines[3:100], one, 1),
    ]:
        works = (partial(_next, model, iter(rounds), flow) for model in (flowuq.polar, neuralfoil))
        ours, theirs = race(*works, rounds=len(rounds))
        yield Ratio(work, ours, "NeuralFoil `xlarge`", theirs, target=target)
    ours, theirs = race(
        partial(flowuq.polar, outlines[100:], *one),
        lambda: [neuralfoil(outline, *one) for outline in outlines[100:]],
        rounds=2,
    )
    yield Ratio("1,000 airfoils, a polar each", ours, "NeuralFoil `xlarge`", theirs)
    yield _members()


def _next(model: Callable, outlines: Iterator[np.ndarray], flow: tuple) -> None:
    model(next(outlines), *flow)


def _members() -> Ratio:
    """One epoch of the paper's guided network, without the work that all members share."""
    experiment = runner.experiment_of(config.compose(["experiment=paper_pgml"])[0])
    training, _ = experiment.split(experiment.dataset.load())
    problem = experiment.pose(training, experiment.place(training))

    def epoch(members: int) -> float:
        whole = replace(experiment.model, members=members, epochs=1)
        models = whole, replace(whole, epoch_steps=1)
        taken, shared = race(
            *(partial(m.fit, problem, experiment.trainer) for m in models), rounds=2
        )
        return taken - shared

    work = "an epoch of the paper's 30 networks, in one batch"
    return Ratio(work, epoch(30), "30 times one network", 30 * epoch(1), target=10)
