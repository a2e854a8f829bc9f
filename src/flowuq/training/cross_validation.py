"""Predictions of the training rows by models that never saw them, to calibrate and tune on."""

from dataclasses import replace
from functools import cache, partial

from flowuq.datamodules.examples import Inputs, Scaling
from flowuq.datamodules.problem import Problem
from flowuq.models.base import Fit, Model, Predictor, by_block
from flowuq.numerics.sampling import stratified_indices
from flowuq.trainer import Trainer
from flowuq.uncertainty.distribution import Distribution


def cross_validated(model: Model, problem: Problem, trainer: Trainer) -> Fit:
    """The model's fit to every row, with `held_out` from one more fit without each block.

    Those fits get nothing of the block: not its frames, their mean or a POD of them. They are
    skipped for a model that offers its own `held_out`.
    """
    fit = model.fit(problem, trainer)
    if fit.offers_held_out:
        return fit
    whole = problem.targets.frames.scaling

    @cache
    def without(block: int) -> tuple[Predictor, Scaling]:
        """The predictor, and the way from its standardised targets to the whole problem's."""
        rest = problem.only(problem.fitted[block])
        own = rest.targets.frames.scaling
        change = Scaling(whole(own.centre).float(), own.unit / whole.unit)
        return model.fit(rest, trainer).predictor, change.repeated(problem.targets.steps)

    # A point that moves in one block alone has no spread without it. Its errors there would count
    # as millions of standard deviations, and widen a band that already allows for them.
    some = problem.held_out_inputs[stratified_indices(len(problem.blocks), 16)]
    least_scale = fit.predictor(some.first(fit.predictor.lags)).scale.amin((0, 1)) / 2

    def predict(block: int, inputs: Inputs) -> Distribution:
        predictor, change = without(block)
        found = predictor(inputs.first(predictor.lags))
        scale = (change.unit * found.scale).maximum(least_scale)
        return replace(found, loc=change.restored(found.loc), scale=scale)

    return replace(fit, held_out=partial(by_block, problem, predict=predict), has_held_out=None)
