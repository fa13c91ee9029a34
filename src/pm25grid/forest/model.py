"""A fitted forest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from pm25grid.columns import Column
from pm25grid.forest.binning import Planes
from pm25grid.forest.encoding import encode_block, encode_rows, transpose
from pm25grid.forest.interface import check_columns, write_forest
from pm25grid.forest.nodes import sum_rows, trees_of
from pm25grid.forest.tiles import TILE, add_block
from pm25grid.threads import each, stretches

ROWS_AT_ONCE = 1 << 16
TILES_AT_ONCE, DAYS_AT_ONCE = 8, 64


class Scaling(NamedTuple):
    """Trees hold (target - centre) / unit, so that float32 is enough for any size and offset of target."""

    centre: float
    unit: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, target: np.ndarray) -> Self:
        centre = float(np.quantile(target[:: len(target) // 4096 + 1], 0.5, method="lower"))
        lowest, highest = float(target.min()), float(target.max())
        return cls(centre, max(highest - centre, centre - lowest) or 1.0, lowest, highest)

    def mean(self, sums: np.ndarray, trees: np.ndarray | int) -> np.ndarray:
        mean = sums.astype(np.float64)
        mean *= self.unit / trees
        mean += self.centre
        return mean.clip(self.lowest, self.highest, out=mean)


@dataclass(frozen=True)
class BinnedForest:
    planes: Planes
    words: np.ndarray  # the trees, end to end
    roots: np.ndarray
    scaling: Scaling

    def predict_grid(self, columns: Sequence[Column], threads: int = 1) -> np.ndarray:
        check_columns(columns, self.planes.column[-1] + 1)
        out = np.empty((len(columns[0].step), len(columns[0].pixel)), np.float32)
        trees = trees_of(self.words, self.roots)

        def predict(part: tuple[slice, slice]) -> None:
            days, cells = part[0], slice(part[1].start * TILE, part[1].stop * TILE)
            block = encode_block(self.planes, [column.select(days, cells) for column in columns])
            add_block(trees, block)
            out[days, cells] = self.scaling.mean(block.sums[:, : block.cells], trees.size)

        tiles = stretches(-(-out.shape[1] // TILE), TILES_AT_ONCE, threads)
        list(each(predict, product(stretches(len(out), DAYS_AT_ONCE), tiles), threads))
        return out

    def predict_rows(
        self,
        columns: Sequence[Column],
        day: np.ndarray,
        cell: np.ndarray,
        threads: int = 1,
        dtype: Any = np.float32,
    ) -> np.ndarray:
        check_columns(columns, self.planes.column[-1] + 1)
        out = np.empty(len(day), dtype)
        trees = trees_of(self.words, self.roots)

        def predict(rows: slice) -> None:
            codes = transpose(encode_rows(self.planes, columns, day[rows], cell[rows]))
            out[rows] = self.scaling.mean(sum_rows(trees, codes, np.arange(len(codes))), trees.size)

        list(each(predict, stretches(len(day), ROWS_AT_ONCE, threads), threads))
        return out

    def save(self, folder: Path) -> None:
        about = {"learner": "forest", "scaling": self.scaling._asdict()}
        write_forest(folder, about, {"words": self.words, "roots": self.roots, **vars(self.planes)})

    @classmethod
    def from_saved(cls, about: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        planes = Planes(*(np.array(arrays[name]) for name in ("column", "edges", "missing")))
        return cls(planes, arrays["words"], np.array(arrays["roots"]), Scaling(**about["scaling"]))
