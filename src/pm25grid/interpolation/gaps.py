"""Gaussian algebra for many days that share one covariance but lack different stations.

A day's precision matrix follows from the full one and the small block of its missing stations, so the
stations' matrix is inverted once and not once a day. A day that lacks most stations inverts the block of the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

BATCH = 1 << 22  # numbers in the largest temporary array
KEPT = 1 << 25  # numbers in the blocks' inverses that are stored; the others are worked out on each use


class Batch(NamedTuple):
    """Days that lack equally many stations."""

    days: np.ndarray
    stations: np.ndarray  # (days, count): those that are missing or, if `sparse`, those that are present
    sparse: bool


class Gaps:
    def __init__(self, present: np.ndarray) -> None:
        self.present, self.batches = present, []
        stations, lacking = present.shape[1], (~present).sum(1)
        self.dense = 2 * lacking <= stations
        for count in np.unique(lacking[(lacking > 0) & (lacking < stations)]).tolist():
            days, sparse = np.flatnonzero(lacking == count), 2 * count > stations
            size = max(1, BATCH // (min(count, stations - count) * stations))
            for part in np.split(days, range(size, len(days), size)):
                listed = np.nonzero(present[part] == sparse)[1].reshape(len(part), -1)
                self.batches.append(Batch(part, listed, sparse))


class DailyPrecision:
    """The inverse of each day's covariance, with zeros for the missing stations."""

    def __init__(self, covariance: np.ndarray, gaps: Gaps) -> None:
        self.gaps, self.covariance, self.full = gaps, covariance, np.linalg.inv(covariance)
        self._kept: dict[int, np.ndarray] = {}

    def log_determinant(self) -> float:
        """The sum over the days' covariances."""
        blocks = sum(np.linalg.slogdet(self._blocks(batch))[1].sum() for batch in self.gaps.batches)
        return self.gaps.dense.sum() * np.linalg.slogdet(self.covariance)[1] + blocks

    def times(self, values: np.ndarray) -> np.ndarray:
        """Each day's precision times that day's values, both (days, stations)."""
        known = np.where(self.gaps.present, values, 0)
        filled, direct = known * self.gaps.dense[:, None], np.zeros(known.shape)
        product = filled @ self.full
        for batch, inverse in self._inverses():
            where = batch.days[:, None], batch.stations
            if batch.sparse:
                direct[where] = (inverse @ known[where][:, :, None])[:, :, 0]
            else:
                filled[where] = -(inverse @ product[where][:, :, None])[:, :, 0]
        return filled @ self.full * self.gaps.present + direct

    def total(self) -> np.ndarray:
        """The sum of the days' matrices."""
        lost, direct = np.zeros((2, *self.full.shape))
        for batch, inverse in self._inverses():
            places = batch.stations[:, :, None] * len(self.full) + batch.stations[:, None, :]
            np.add.at((direct if batch.sparse else lost).ravel(), places.ravel(), inverse.ravel())
        return self.gaps.dense.sum() * self.full - self.full @ lost @ self.full + direct

    def diagonals(self) -> np.ndarray:
        """(days, stations): one over the variance of each value given the others; NaN where it is missing."""
        diagonals = np.tile(np.diag(self.full), (len(self.gaps.present), 1))
        for batch, inverse in self._inverses():
            if batch.sparse:
                diagonals[batch.days[:, None], batch.stations] = np.diagonal(inverse, 0, 1, 2)
            else:
                rows = self.full[batch.stations]
                diagonals[batch.days] -= np.einsum("dms,dms->ds", inverse @ rows, rows)
        return np.where(self.gaps.present, diagonals, np.nan)

    def _blocks(self, batch: Batch) -> np.ndarray:
        matrix = self.covariance if batch.sparse else self.full
        return matrix[batch.stations[:, :, None], batch.stations[:, None, :]]

    def _inverses(self) -> Iterator[tuple[Batch, np.ndarray]]:
        size = 0
        for number, batch in enumerate(self.gaps.batches):
            inverse = self._kept[number] if number in self._kept else np.linalg.inv(self._blocks(batch))
            if (size := size + inverse.size) <= KEPT:
                self._kept[number] = inverse
            yield batch, inverse
