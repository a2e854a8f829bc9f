"""`model.net`: a user's own `nn.Module` in place of the hidden layers."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn

from flowuq.datamodules.examples import Inputs
from flowuq.errors import FlowUQError
from flowuq.models.neural.layers import Networks, Perceptrons
from flowuq.models.neural.predictor import Encoder, missing_history
from flowuq.schema.stored import loaded_class
from flowuq.schema.targets import subclass

if TYPE_CHECKING:
    from flowuq.datamodules.problem import Problem

CONTRACT = (
    "flowuq calls Net(sensors, lags, features, **keys), and its forward must take "
    "(batch, lags, sensors) to (batch, features)"
)


def own_class(net: Mapping[str, Any]) -> type[nn.Module] | None:
    """The class that the settings name, if they name one."""
    if net.get("_target_"):
        return subclass(net["_target_"], "model.net._target_", nn.Module)
    if keys := net.keys() - {"_target_"}:
        raise FlowUQError(f"model.net.{min(keys)} needs a network. Set model.net._target_.")
    return None


@dataclass(frozen=True, eq=False)
class SequenceEncoder(Encoder):
    """The window, oldest first. Parameters, and how much history is missing, join at the head."""

    lags: int
    order: Tensor
    """(lags,): the window's entries in order of time."""

    @classmethod
    def of(cls, offsets: Tensor) -> "SequenceEncoder":
        return cls(len(offsets), offsets.argsort())

    def __call__(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        joined = torch.cat([inputs.parameters, missing_history(inputs, self.lags)], 1)
        return inputs.windows[:, self.order].float(), joined.float()


class OwnNetworks(Networks):
    """A copy of `net` for each member of the linear `head`.

    `arguments` is JSON, so that a saved model's lists come back as lists.
    """

    def __init__(
        self,
        net: type[nn.Module] | str,
        arguments: str,
        head: Perceptrons,
        states: Sequence[Mapping[str, Tensor]] = (),
    ) -> None:
        super().__init__()
        self.net = loaded_class(net, nn.Module) if isinstance(net, str) else net
        self.arguments, self.head = arguments, head
        self.bodies = nn.ModuleList(self.net(**json.loads(arguments)) for _ in head.biases[0])
        if states:
            try:
                for body, state in zip(self.bodies, states, strict=True):
                    body.load_state_dict(state)
            except RuntimeError as error:
                raise FlowUQError(
                    f"{self.net.__name__} has changed since it was trained. Restore its code, or "
                    f"train again. {error}"
                ) from None
            self.requires_grad_(False).eval()

    @classmethod
    def new(
        cls, net: Mapping[str, Any], problem: "Problem", lags: int, features: int, head: Perceptrons
    ) -> Self:
        """Untrained copies, each tried once so that a mistake is named before any training."""
        found, sensors = own_class(net), len(problem.sensors.names)
        assert found is not None
        if not sensors:
            raise FlowUQError("model.net reads sensors, and this task has none. Unset it.")
        keys = {key: value for key, value in net.items() if key != "_target_"}
        try:
            arguments = json.dumps(keys | {"sensors": sensors, "lags": lags, "features": features})
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(problem.generator("own weights").initial_seed())
                made = cls(found, arguments, head).eval()
                results = [body(torch.zeros(2, lags, sensors)) for body in made.bodies]
        except Exception as error:
            raise FlowUQError(
                f"{found.__name__} raised {type(error).__name__}: {error}. {CONTRACT}."
            ) from error
        given = tuple(results[0].shape) if torch.is_tensor(results[0]) else type(results[0])
        if given != (2, features):
            raise FlowUQError(f"{found.__name__} gave {given}, not (2, {features}). {CONTRACT}.")
        return made.train()

    def forward(self, features: Tensor, joined: Tensor) -> Tensor:
        # Each gets a copy, since one might work in place.
        return self.head(torch.stack([body(features.clone()) for body in self.bodies]), joined)

    def only(self, members: Tensor) -> Self:
        states = [self.bodies[index].state_dict() for index in members.nonzero()[:, 0].tolist()]
        return type(self)(self.net, self.arguments, self.head.only(members), states)

    def stored_fields(self) -> dict[str, Any]:
        return {
            "net": f"{self.net.__module__}:{self.net.__name__}",
            "arguments": self.arguments,
            "head": self.head,
            "states": [body.state_dict() for body in self.bodies],
        }
