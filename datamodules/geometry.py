"""Distances between points of a layout, on a plane or on the globe."""

from typing import TYPE_CHECKING

import numpy as np

from flowuq.datamodules.coordinates import compass

if TYPE_CHECKING:
    from flowuq.datamodules.layout import Layout


def globe_axes(layout: "Layout") -> tuple[int, int] | None:
    """Where latitude and longitude are among the layout's axes, if it has both."""
    kinds = [compass(layout.valid[axis]) for axis in layout.axes]
    return (kinds.index("lat"), kinds.index("lon")) if {"lat", "lon"} <= set(kinds) else None


def wrapped(degrees: np.ndarray) -> np.ndarray:
    """A difference of longitudes, the short way round."""
    return (degrees + 180) % 360 - 180


def unwrapped(longitudes: np.ndarray) -> np.ndarray:
    """Degrees east of the end of the widest gap, so that no region is cut in two."""
    around = longitudes % 360
    ticks = np.unique(around)
    return (around - ticks[np.diff(ticks, prepend=ticks[-1] - 360).argmax()]) % 360


def cartesian(points: np.ndarray, lat: int | None, lon: int | None) -> np.ndarray:
    """Cartesian coordinates: a globe becomes a sphere on which a degree has length one."""
    if lat is None or lon is None:
        return points
    north, east = np.radians(points[:, [lat, lon]].T)
    sphere = [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    return np.column_stack([*np.degrees(sphere), np.delete(points, [lat, lon], axis=1)])


def balanced_places(layout: "Layout") -> np.ndarray:
    """Centred Cartesian coordinates of each column, (points, axes), for judging what is near.

    Axes may have unlike units, such as kilometres east and metres down. One that spans less than a
    quarter of the longest is stretched to that quarter. A globe keeps its shape.
    """
    globe = globe_axes(layout)
    places = cartesian(np.nan_to_num(layout.positions), *globe or (None, None))
    spans = np.ptp(places, axis=0)
    if globe:
        spans[:3] = spans[:3].max()
    spans = np.where(spans > 1e-6 * np.abs(places).max(0), spans, np.inf)
    longest = spans[np.isfinite(spans)].max(initial=1e-300)
    return (places - places.mean(0)) / np.minimum(4 * spans, longest)


def distances(layout: "Layout", position: np.ndarray) -> np.ndarray:
    """Distance from `position`, (axes,), to every column, (points,).

    Euclidean in the data's units. Latitude and longitude together count as one axis: the
    great-circle angle in degrees, by the haversine formula.
    """
    offsets = layout.positions - position
    if globe := globe_axes(layout):
        lat, lon = globe
        shrink = np.cos(np.radians(layout.positions[:, lat])) * np.cos(np.radians(position[lat]))
        north, east = np.sin(np.radians(offsets[:, globe].T) / 2) ** 2
        offsets[:, lat] = np.degrees(2 * np.arcsin(np.sqrt((north + shrink * east).clip(0, 1))))
        offsets[:, lon] = 0
    return np.sqrt(np.einsum("pa,pa->p", offsets, offsets))


def is_near(layout: "Layout", position: np.ndarray, column: int) -> bool:
    """Whether a column can stand for `position`: within a few cells, or 1% of the domain."""
    point = layout.positions[column]
    if not layout.is_grid:
        around = distances(layout, point)
        others = around[around > 0]
        if not others.size:
            return bool(np.allclose(point, position))
        ring = min(3 ** len(point) - 1, others.size) - 1
        reach = max(2 * np.partition(others, ring)[ring], 0.02 * others.max())
        return bool(distances(layout, position)[column] <= reach)

    # Axis by axis on a grid, whose cells may be far longer one way than another.
    offsets = point - position
    if globe := globe_axes(layout):
        lat, lon = globe
        offsets[lon] = wrapped(offsets[lon]) * np.cos(np.radians(point[lat]))
    for axis, value, offset in zip(layout.axes, point, offsets, strict=True):
        ticks = np.sort(layout.valid[axis].values.astype(float))
        at = int(np.searchsorted(ticks, value))
        cell = np.diff(ticks[max(at - 1, 0) : at + 2]).max(initial=0)
        if abs(offset) > max(2.5 * cell, 0.01 * np.ptp(ticks), 1e-6 * abs(value)):
            return False
    return True
