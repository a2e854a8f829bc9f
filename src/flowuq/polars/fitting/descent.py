"""Trains a `MirrorNetwork` in a few minutes of one core."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import silu

from flowuq.console import progress
from flowuq.polars.network import Layer, MirrorNetwork, sum_and_difference

MOMENTUM, SQUARES = 0.95, 0.99
BASIS_STEPS = 25  # between updates of the directions that steps are scaled in


@dataclass(frozen=True)
class Schedule:
    hidden: int
    width: int
    members: int
    steps: int
    batch: int
    rate: float
    decay: float


def trained(
    features: np.ndarray,
    heads: Sequence[int],
    loss: Callable[[MirrorNetwork, Tensor, Tensor], Tensor],
    schedule: Schedule,
    jitter: float = 0.0,
    nuisances: Sequence[Tensor] = (),
) -> MirrorNetwork:
    """`features` is (views, features, cases). `loss` gets the network, its state and the cases.

    `jitter` is the deviation of noise on the standardised features. `nuisances` are further
    parameters of the loss, which are fitted too.
    """
    generator = torch.Generator().manual_seed(0)

    def layer(inputs: int, outputs: int, gain: float) -> Layer:
        weight = torch.randn(2, schedule.members, outputs, inputs, generator=generator)
        bias = torch.zeros(schedule.members, outputs, 1, requires_grad=True)
        return Layer((weight * gain / inputs**0.5).requires_grad_(), bias)

    widths = [features.shape[1], *[schedule.width] * schedule.hidden]
    network = MirrorNetwork(
        features.mean((0, 2), float)[:, None],
        features.std((0, 2), float)[:, None] + 1e-9,
        tuple(layer(*sizes, 0.4) for sizes in pairwise(widths)),
        tuple(layer(schedule.width, outputs, 0.02) for outputs in heads),
    )
    inputs = sum_and_difference(network.standardised(features))
    by_case = torch.tensor(inputs).float().movedim(-1, 0).contiguous()
    layers = network.hidden + network.heads
    optimisers = [_Soap(each.weight, schedule.decay) for each in layers]
    adam = torch.optim.Adam([*(each.bias for each in layers), *nuisances], fused=True)
    with progress("Training", schedule.steps) as done:
        for step in range(schedule.steps):
            cases = torch.randint(len(by_case), (schedule.batch,), generator=generator)
            batch = by_case[cases].movedim(0, -1).contiguous()
            if jitter:
                batch += 2**0.5 * jitter * torch.randn(batch.shape, generator=generator)
            loss(network, _state(network, batch), cases).backward()
            rate = schedule.rate * min((step + 1) / 50, 1 - step / schedule.steps)
            for optimiser in optimisers:
                optimiser.step(step, rate)
            adam.param_groups[0]["lr"] = rate
            adam.step()
            adam.zero_grad()
            done(step + 1)

    def stored(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        return tuple(
            Layer(*(t.detach().double().numpy() for t in vars(x).values())) for x in layers
        )

    return replace(network, hidden=stored(network.hidden), heads=stored(network.heads))


def _state(network: MirrorNetwork, inputs: Tensor) -> Tensor:
    """`MirrorNetwork.state`, with gradients."""
    state = None
    for layer in network.hidden:
        kept, negated = layer(inputs if state is None else state)
        first, second = silu(kept + negated), silu(kept - negated)
        added = torch.stack([first + second, first - second])
        state = added if state is None else state + added
    assert state is not None
    return state


def laplace_loss(error: Tensor, log_scale: Tensor, care: float = 0.5) -> Tensor:
    """The negative log likelihood, weighted by scale^care so that hard cases are not given up."""
    scale = log_scale.exp()
    return (error.abs() / scale + log_scale) * scale.detach() ** care


class _Soap:
    """Adam in the eigenvectors of the gradient's covariances (SOAP, Vyas et al. 2024).

    With features as strongly correlated as ours, it needs far fewer steps than Adam.
    """

    def __init__(self, matrices: Tensor, decay: float) -> None:
        self.matrices, self.decay = matrices, decay
        self.momentum, self.squares = torch.zeros_like(matrices), torch.zeros_like(matrices)
        self.covariances = [self.momentum @ self.momentum.mT, self.momentum.mT @ self.momentum]
        self.bases: list[Tensor] = []

    @torch.no_grad()
    def step(self, count: int, rate: float) -> None:
        gradient, self.matrices.grad = self.matrices.grad, None
        assert gradient is not None
        for covariance, side in zip(self.covariances, (gradient, gradient.mT), strict=True):
            covariance.lerp_(side @ side.mT, 1 - SQUARES)
        if count == 0:
            self.bases = [
                torch.linalg.eigh(c.double())[1].flip(-1).float() for c in self.covariances
            ]
        elif count % BASIS_STEPS == 0:
            turned = map(torch.matmul, self.covariances, self.bases)
            self.bases = [torch.linalg.qr(each)[0] for each in turned]
        left, right = self.bases
        self.momentum.lerp_(gradient, 1 - MOMENTUM)
        self.squares.lerp_((left.mT @ gradient @ right).square_(), 1 - SQUARES)
        spread = (self.squares / (1 - SQUARES ** (count + 1))).sqrt_().add_(1e-9)
        # The squares lag when the bases turn, and a step by them alone could then be huge.
        direction = left @ (left.mT @ self.momentum @ right).div_(spread).clamp_(-1, 1) @ right.mT
        self.matrices.mul_(1 - rate * self.decay).sub_(direction, alpha=rate)
