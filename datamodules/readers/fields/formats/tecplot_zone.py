"""One zone of a Tecplot ASCII file: its values, and the nodes of its cells."""

import itertools
import math
import re
from dataclasses import dataclass

import numpy as np

from flowuq.datamodules.snapshots import MAX_POINTS
from flowuq.errors import FlowUQError

QUOTED = r""""(?:[^"\n]|(?<=\\)"(?=[^\s,]))*"|'[^'\n]*'"""
_SETTING = re.compile(r"(\w+)\s*=\s*(\([^()]*\)|\[[^\[\]]*\]|[^\s,]*)")
_CORNERS = {"LINESEG": 2, "TRIANGLE": 3, "QUADRILATERAL": 4, "TETRAHEDRON": 4, "BRICK": 8}
_MOST_NUMBERS = 2**28


@dataclass(frozen=True, eq=False)
class Zone:
    values: dict[int, np.ndarray]
    """By the variable's number from 0. A passive variable has none."""
    centred: set[int]
    """The variables that have a value for each cell, and not for each node."""
    shape: tuple[int, ...]
    """(K, J, I) of an ordered zone, or (nodes,)."""
    cells: int
    corners: np.ndarray | None
    """(2, pairs) of finite elements: a cell and one of its nodes, both from 0."""
    time: float | None
    strand: int | None
    where: str

    @classmethod
    def parse(cls, header: str, body: str, width: int, earlier: list["Zone"], where: str) -> "Zone":
        keys = _Header(dict(_SETTING.findall(re.sub(QUOTED, '""', header).upper())), width, where)
        shared = keys.shared(earlier)
        passive = keys.listed(keys.given.get("PASSIVEVARLIST", ""))
        centred = keys.centred() - shared.keys() - passive
        centred |= {at for at, zone in shared.items() if at in zone.centred}
        own = [at for at in range(width) if at not in shared and at not in passive]
        numbers = _numbers(body, where)
        shape, cells = keys.sizes(-(-len(numbers) // max(1, len(own))))
        nodes = math.prod(shape)

        counts = [cells if at in centred else nodes for at in own]
        rest = numbers[sum(counts) :]
        values = {at: zone.values[at] for at, zone in shared.items() if at in zone.values}
        if (
            not 0 < nodes <= MAX_POINTS
            or len(numbers) < sum(counts)
            or not keys.explains(len(rest), cells)
            or any(len(v) != (cells if at in centred else nodes) for at, v in values.items())
        ):
            raise FlowUQError(
                f"{where} should hold {nodes} points of {len(own)} variables, but has "
                f"{len(numbers)} numbers. Export the file again."
            )
        data = numbers[: sum(counts)]
        if own and not centred & {*own} and keys.is_by_point(data, len(own), body):
            data = data.reshape(nodes, -1).T.ravel()
        values |= zip(own, np.split(data, np.cumsum(counts)[:-1]), strict=False)

        corners = keys.corners(rest, cells, earlier)
        time = _numbers(keys.given.get("SOLUTIONTIME", ""), where)
        stamp = float(time[0]) if len(time) else None
        return cls(values, centred, shape, cells, corners, stamp, keys.count("STRANDID"), where)

    def table(self, variables: list[int], on_cells: bool) -> np.ndarray:
        """(nodes or cells, variables), NaN for a passive one. A cell has the mean of its nodes."""
        rows = self.cells if on_cells else math.prod(self.shape)
        table = np.full((rows, len(variables)), np.nan)
        for column, at in enumerate(variables):
            if at in self.values:
                moved = on_cells and at not in self.centred
                table[:, column] = self._at_centres(self.values[at]) if moved else self.values[at]
        return table

    def _at_centres(self, nodal: np.ndarray) -> np.ndarray:
        if len(self.shape) > 1:
            block = nodal.reshape(self.shape)
            for axis in np.flatnonzero(np.array(self.shape) > 1):
                block = (np.delete(block, 0, axis) + np.delete(block, -1, axis)) / 2
            return block.ravel()
        cell, node = np.empty((2, 0), int) if self.corners is None else self.corners
        is_whole = cell.size and 0 <= node.min() <= node.max() < len(nodal) > 0
        if not is_whole or not np.array_equal(np.unique(cell), np.arange(self.cells)):
            raise FlowUQError(
                f"{self.where} does not list the nodes of its cells. Export it again."
            )
        # A triangle among quadrilaterals names one node twice.
        cell, node = np.divmod(np.unique(cell * len(nodal) + node), len(nodal))
        return np.bincount(cell, nodal[node]) / np.bincount(cell)


@dataclass(frozen=True)
class _Header:
    given: dict[str, str]
    width: int
    where: str

    def count(self, *keys: str) -> int | None:
        for key in filter(self.given.__contains__, keys):
            if not re.fullmatch(r"[-+]?\d{1,9}", word := self.given[key]) or (
                int(word) < 0 and key != "STRANDID"
            ):
                raise FlowUQError(f"{self.where} has {key}={word[:20]}. Write a whole number.")
            return int(word)
        return None

    @property
    def element(self) -> str:
        """The kind of finite element; empty for an ordered zone."""
        kind = self.given.get("ZONETYPE", "").removeprefix("FE").replace("ORDERED", "")
        is_finite = self.given.get("F", "").startswith("FE") or {"N", "NODES"} & self.given.keys()
        return kind or self.given.get("ET", "UNKNOWN" if is_finite else "")

    def sizes(self, rows: int) -> tuple[tuple[int, ...], int]:
        """The zone's shape and its count of cells. A header without sizes means `rows` points."""
        if self.element:
            nodes = self.count("N", "NODES", "I")
            return (nodes or 0,), self.count("E", "ELEMENTS", "J") or 0
        sizes = [self.count(key) for key in "KJI"]
        shape = tuple(1 if size is None else size for size in sizes)
        shape = (1, 1, rows) if sizes == [None] * 3 else shape
        return shape, math.prod(max(1, size - 1) for size in shape)

    def explains(self, left: int, cells: int) -> bool:
        """Whether so many numbers may follow the values."""
        if "FACENEIGHBORCONNECTIONS" in self.given or not left:
            return True
        if not self.element:
            return False
        return self.element not in _CORNERS or left == cells * _CORNERS[self.element]

    def listed(self, ranges: str) -> set[int]:
        """The variables of a list such as [1-3,5], numbered from 0."""
        found: set[int] = set()
        for first, last in re.findall(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", ranges):
            if not 1 <= int(first) <= int(last or first) <= self.width:
                raise FlowUQError(
                    f"{self.where} lists a variable that is not there. Export it again."
                )
            found |= {*range(int(first) - 1, int(last or first))}
        return found

    def centred(self) -> set[int]:
        listing = self.given.get("VARLOCATION", "")
        if "[" not in listing:
            places = re.findall(r"[A-Z]+", listing)
            return {at for at, place in enumerate(places[: self.width]) if place.startswith("CELL")}
        return self.listed(" ".join(re.findall(r"(\[[^\[\]]*\])\s*=\s*CELL", listing)))

    def shared(self, earlier: list[Zone]) -> dict[int, Zone]:
        """The zone that each variable is taken from, by VARSHARELIST=([1-2]=1) or by D=(1,2)."""
        listing = self.given.get("VARSHARELIST", "")
        pairs = re.findall(r"(\[[^\[\]]*\])(?:\s*=\s*(\d{1,9}))?", listing)
        return {
            at: self._zone(int(number or len(earlier)), earlier)
            for ranges, number in [*pairs, (self.given.get("D", ""), "")]
            for at in self.listed(ranges)
        }

    def _zone(self, number: int, earlier: list[Zone]) -> Zone:
        if not 1 <= number <= len(earlier):
            raise FlowUQError(
                f"{self.where} shares with a zone that is not there. Export it again."
            )
        return earlier[number - 1]

    def is_by_point(self, data: np.ndarray, width: int, body: str) -> bool:
        if packing := self.given.get("DATAPACKING") or self.given.get("F"):
            return "POINT" in packing
        if len(body[:4096].strip().partition("\n")[0].replace(",", " ").split()) == width:
            return True
        # Tecplot's default has changed. Read the wrong way, the first variable jumps about.
        by_point, by_block = data[::width], data[: len(data) // width]
        return bool(np.abs(np.diff(by_point)).sum() < np.abs(np.diff(by_block)).sum())

    def corners(self, numbers: np.ndarray, cells: int, earlier: list[Zone]) -> np.ndarray | None:
        """`Zone.corners` from the numbers after the values; None if they do not give them."""
        source = self.count("CONNECTIVITYSHAREZONE")
        if source or "FECONNECT" in self.given.get("D", ""):
            return self._zone(source or len(earlier), earlier).corners
        if not (np.abs(numbers) <= _MOST_NUMBERS).all():
            return None
        numbers = numbers.astype(int)
        if (each := _CORNERS.get(self.element)) and len(numbers) >= cells * each:
            return np.stack([np.arange(cells).repeat(each), numbers[: cells * each] - 1])
        # Polygons and polyhedra list the nodes of each face, then the cell on either side of it.
        faces = self.count("FACES") or 0
        if not self.element.startswith("POLY") or not 0 < 3 * faces <= len(numbers):
            return None
        counted = faces * (self.element == "POLYHEDRON")
        counts = numbers[:counted] if counted else np.full(faces, 2)
        ends = np.cumsum([counted, counts.sum(), faces, faces])
        if counts.min() < 0 or ends[-1] > len(numbers):
            return None
        nodes, *sides = (numbers[start:stop] - 1 for start, stop in itertools.pairwise(ends))
        pairs = np.hstack([np.stack([side.repeat(counts), nodes]) for side in sides])
        return pairs[:, pairs[0] >= 0]


def _numbers(body: str, where: str) -> np.ndarray:
    """Numbers as Fortran writes them too: 1.5D+01, 0.1-100, 3*1.5, and with no space between."""
    body = body.replace(",", " ")
    try:
        return np.array(body.split(), float)
    except ValueError:
        body = re.sub(r"(?<=[\d.])[dD](?=[-+\d])", "E", body)
    body = re.sub(r"(?<=\d)(?=-\d*\.)", " ", body)
    body = re.sub(r"(\.\d+)(?=[-+]\d{3}\b)", r"\1E", body)
    counts, values = [], []
    for word in body.split():
        count, star, value = word.rpartition("*")
        try:
            counts.append(int(count) if star else 1)
            values.append(float(value))
            if counts[-1] < 1:
                raise ValueError(word)
        except ValueError:
            raise FlowUQError(f"{where} has {word[:40]!r}. Write a number there, or NaN.") from None
    if sum(counts) > _MOST_NUMBERS:
        raise FlowUQError(f"{where} has over {_MOST_NUMBERS:,} numbers. Split the file.")
    return np.repeat(values, counts)
