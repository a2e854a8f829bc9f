"""The Voronoi-input CNN, from the paper of Fukami, Maulik, Ramachandra, Fukagata and Taira (2021).

Its input is the nearest sensor's reading at every cell, and a map of the sensors. Seven layers of
48 filters of 7×7 with ReLU lead to the field, trained by Adam on the square error.
"""

import math
import time
from collections.abc import Iterator

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import nn

LAYERS, FILTERS, SIZE = 7, 48, 7
BATCH, RATE, CHECKS = 4, 1e-3, 6


def network() -> nn.Module:
    """Padding wraps round, as suits a periodic flow."""
    layers: list[nn.Module] = []
    for inputs in (2, *[FILTERS] * (LAYERS - 1)):
        layer = nn.Conv2d(inputs, FILTERS, SIZE, padding="same", padding_mode="circular")
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
        layers += [layer, nn.ReLU()]
    layers.append(nn.Conv2d(FILTERS, 1, 3, padding="same", padding_mode="circular"))
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def estimates(
    training: np.ndarray, test: np.ndarray, sensors: np.ndarray, seconds: float, dtype: torch.dtype
) -> Iterator[tuple[float, np.ndarray]]:
    """The training time so far and its estimate of `test`, a few times over `seconds`.

    Fields are (snapshots, y, x), and `sensors` are flat indices of their cells.
    """
    torch.manual_seed(0)
    shape, mean = training.shape[1:], training.mean(0)
    cells = np.indices(shape).reshape(2, -1).T
    nearest = sensors[KDTree(cells[sensors], boxsize=shape).query(cells)[1]]
    marks = torch.from_numpy(np.isin(np.arange(len(cells)), sensors)).float().view(shape)
    unit = float((training - mean).std())
    known, unknown = (torch.from_numpy((each - mean) / unit).float() for each in (training, test))
    model = network()

    def predicted(fields: torch.Tensor) -> torch.Tensor:
        tiles = fields.flatten(1)[:, nearest].view_as(fields)
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            return model(torch.stack([tiles, marks.expand_as(tiles)], 1))[:, 0].float()

    optimiser, spent = torch.optim.Adam(model.parameters()), 0.0
    for check in range(1, CHECKS + 1):
        while spent < seconds * check / CHECKS:
            start = time.perf_counter()
            optimiser.param_groups[0]["lr"] = RATE * (1 + math.cos(math.pi * spent / seconds)) / 2
            fields = known[torch.randint(len(known), (BATCH,))]
            optimiser.zero_grad()
            (predicted(fields) - fields).square().mean().backward()
            optimiser.step()
            spent += time.perf_counter() - start
        if check > CHECKS // 2:
            with torch.no_grad():
                found = torch.cat([predicted(part) for part in unknown.split(16)])
            yield spent, mean + unit * found.numpy()
