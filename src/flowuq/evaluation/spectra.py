"""Power spectra in time of the truth, the mean and a sample, over a stretch of the test data."""

import torch
from torch import Tensor

from flowuq.datamodules.examples import Examples, Scaling
from flowuq.numerics.sampling import weighted_indices
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.sampler import Sampler

POINTS = 256
FEWEST_ROWS, MOST_ROWS, SAMPLED_VALUES = 32, 512, 2**24


def power_spectrum(series: Tensor) -> tuple[Tensor, Tensor]:
    """Frequencies in cycles a step, and the density there, of (steps, points) series.

    Welch's method, with about seven Hann windows. The result is (frequencies, points), and
    integrates to each point's variance.
    """
    length = max(FEWEST_ROWS // 2, len(series) // 4)
    window = torch.hann_window(length, dtype=series.dtype)
    segments = series.unfold(0, length, length // 2)
    transform = torch.fft.rfft((segments - segments.mean(2, keepdim=True)) * window)
    density = 2 * transform.abs().square().mean(0).T / window.square().sum()
    return torch.fft.rfftfreq(length)[1:], density[1:]


class Spectra:
    """Gathers a few points of the longest run of consecutive frames, as they are predicted."""

    def __init__(self, examples: Examples, scaling: Scaling) -> None:
        areas = torch.from_numpy(examples.layout.areas)
        depth = examples.series.depth[examples.asked] * (examples.steps is None)
        if (examples.asked.diff() > 1).any():  # the probes are faster than the frames
            depth = depth.clamp(max=1)
        end = int(depth.argmax()) + 1
        start = max(0, end - int(depth.max()))
        count = min(MOST_ROWS, max(FEWEST_ROWS, SAMPLED_VALUES // len(areas)), end - start)
        self.rows = range(start, start + count * (count >= FEWEST_ROWS))
        self.points, self.weights = weighted_indices(areas, POINTS)
        self.scaling = Scaling(scaling.centre[self.points], scaling.unit[self.points])
        self.sampler = Sampler(1, torch.Generator().manual_seed(0))
        self.parts: list[Tensor] = []

    def add(self, rows: slice, prediction: Distribution, truth: Tensor) -> None:
        own = slice(max(self.rows.start - rows.start, 0), max(self.rows.stop - rows.start, 0))
        if len(truth[own]):
            fields = truth, prediction.mean, self.sampler(prediction)[:, 0]
            true, mean, sample = (self.scaling(each[own][:, self.points]) for each in fields)
            self.parts.append(torch.stack([true.where(true.isfinite(), sample), mean, sample]))

    def result(self) -> dict[str, list[float]]:
        """`frequency`, and the mean over the area of each standardised spectrum; or nothing."""
        found = {}
        gathered = torch.cat(self.parts, 1).double() if self.parts else ()
        for name, series in zip(("truth", "mean", "sample"), gathered, strict=False):
            frequency, density = power_spectrum(series)
            found["frequency"] = frequency.tolist()
            found[name] = (density @ self.weights / self.weights.sum()).tolist()
        return found
