"""A network of your own: `model=pnn model.net._target_=recurrent.GRU` (docs/lightning.md)."""

from torch import Tensor, nn


class GRU(nn.Module):
    def __init__(self, sensors: int, lags: int, features: int, width: int = 32) -> None:
        super().__init__()
        self.memory = nn.GRU(sensors, width, batch_first=True)
        self.decoder = nn.Sequential(nn.Linear(width, features), nn.SiLU())

    def forward(self, readings: Tensor) -> Tensor:
        states, _ = self.memory(readings)
        return self.decoder(states[:, -1])
