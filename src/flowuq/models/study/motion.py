"""Optical flow between images of one to three dimensions, by pyramidal Lucas–Kanade.

Images are (batch, channels, *shape). Places and displacements are (batch, dimensions, *shape), in
units where the image spans −1 to 1, so that they hold at any resolution.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

COARSEST = 8
ITERATIONS = 4
INVERSE_ITERATIONS = 6
# Gradients far under the image's usual ones say nothing about motion, nor does a straight front
# about motion along it. These shares of the square gradient hold it to that of the surroundings.
FLAT_DAMPING, FRONT_DAMPING = 0.1, 0.2


def centres(shape: tuple[int, ...]) -> Tensor:
    """(dimensions, *shape): the place of each pixel."""
    axes = [(2 * torch.arange(size) + 1) / size - 1 for size in shape]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"))


def sample(images: Tensor, places: Tensor) -> Tensor:
    """The images at `places`, and beyond their edges as at the edge."""
    if places.shape[1] == 1:
        in_a_row = torch.cat([torch.zeros_like(places), places], 1)[:, :, None]
        return sample(images[:, :, None], in_a_row)[:, :, 0]
    grid = places.flip(1).movedim(1, -1)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def resized(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    if images.shape[2:] == shape:
        return images
    is_coarser = math.prod(shape) < math.prod(images.shape[2:])
    mode = "area" if is_coarser else ("linear", "bilinear", "trilinear")[len(shape) - 1]
    return functional.interpolate(images, shape, mode=mode)


def smoothed(images: Tensor, pixels: float) -> Tensor:
    from scipy.ndimage import gaussian_filter

    axes = tuple(range(2, images.ndim))
    return torch.from_numpy(gaussian_filter(images.numpy(), pixels, mode="nearest", axes=axes))


def gradients(images: Tensor) -> Tensor:
    """(batch, dimensions, channels, *shape), for each pixel's length."""
    return torch.stack(torch.gradient(images, dim=tuple(range(2, images.ndim))), 1)


def halved(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(max(min(size, COARSEST), (size + 1) // 2) for size in shape)


def displacement(source: Tensor, target: Tensor, window: float) -> Tensor:
    """d such that target(x + d(x)) looks like source(x), in Gaussian windows of `window` pixels.

    A slowly varying difference between the two is a change of level, and is not taken for motion.
    """
    shape = tuple(source.shape[2:])
    if (coarser := halved(shape)) == shape:
        moves = source.new_zeros(len(source), len(shape), *shape)
    else:
        start, end = (resized(smoothed(each, 0.8), coarser) for each in (source, target))
        moves = resized(displacement(start, end, max(1.0, 0.7 * window)), shape)
    source, target = (each - smoothed(each, 2 * window) for each in (source, target))
    here, pixel = centres(shape), 2 / torch.tensor(shape).reshape(-1, *[1] * len(shape))

    def misfit(moves: Tensor) -> Tensor:
        squares = (sample(target, here + moves) - source).square().sum(1, keepdim=True)
        return smoothed(squares, window)

    # What a coarser level saw moving may stand still in the detail.
    moves = smoothed(moves * (misfit(moves) < misfit(0 * moves)), window / 2)
    for _ in range(ITERATIONS):
        moved = sample(target, here + moves)
        # Nothing moves along an axis of a few levels.
        slopes = gradients((source + moved) / 2) * (pixel[:, None] <= 2 / COARSEST)
        moves = pixel * _refined(moves / pixel, slopes, moved - source, window)
    return moves


def _refined(moves: Tensor, slopes: Tensor, residual: Tensor, window: float) -> Tensor:
    """The least-squares displacement in pixels of each window, linearised about `moves`."""
    dimensions = moves.shape[1]
    explained = (slopes * moves[:, :, None]).sum(1) - residual
    right = smoothed((slopes * explained[:, None]).sum(2), window)
    normal = smoothed((slopes[:, :, None] * slopes[:, None]).sum(3).flatten(1, 2), window)
    steepness = normal[:, :: dimensions + 1].sum(1, keepdim=True)
    usual = steepness.mean(tuple(range(1, normal.ndim)), keepdim=True)
    damping = FLAT_DAMPING * usual + FRONT_DAMPING * steepness + 1e-20
    normal[:, :: dimensions + 1] += damping
    right += damping * smoothed(moves, window)
    rows = torch.cat([normal.unflatten(1, (dimensions, -1)), right[:, :, None]], 2)
    for axis in range(dimensions):  # Gauss–Jordan, for all pixels at once
        pivot = rows[:, axis] / rows[:, axis, axis, None]
        rows -= rows[:, :, axis, None] * pivot[:, None]
        rows[:, axis] = pivot
    return moves + (rows[:, :, -1] - moves).clamp(-1.5, 1.5)


def origins(moves: Tensor) -> Tensor:
    """The place x that each pixel y came from: x + moves(x) = y."""
    here = centres(tuple(moves.shape[2:]))
    found = here - moves
    for _ in range(INVERSE_ITERATIONS):
        found = found.lerp(here - sample(moves, found), 0.5)
    return found
