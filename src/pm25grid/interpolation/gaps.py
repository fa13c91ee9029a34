"""Gaussian algebra for many days that share one covariance but lack different stations.

A day's precision matrix follows from the full one and the small block of its missing stations, so the
stations' matrix is inverted once and not once a day.
"""

import numpy as np

BATCH = 1 << 22  # numbers in the largest temporary array


class Gaps:
    """Which stations each day lacks. Days that lack equally many are handled together."""

    def __init__(self, present: np.ndarray) -> None:
        self.present = present
        lacking = (~present).sum(1)
        self.batches = []
        for count in np.unique(lacking[lacking > 0]):
            days = np.flatnonzero(lacking == count)
            size = max(1, BATCH // (count * present.shape[1]))
            for batch in np.split(days, range(size, len(days), size)):
                self.batches.append((batch, np.nonzero(~present[batch])[1].reshape(len(batch), count)))


class DailyPrecision:
    """The inverse of each day's covariance, with zeros for the missing stations."""

    def __init__(self, covariance: np.ndarray, gaps: Gaps) -> None:
        self.gaps = gaps
        self.full = np.linalg.inv(covariance)
        self.log_determinant = len(gaps.present) * np.linalg.slogdet(covariance)[1]
        self._inverses = []
        for _, missing in gaps.batches:
            blocks = self.full[missing[:, :, None], missing[:, None, :]]
            self.log_determinant += np.linalg.slogdet(blocks)[1].sum()
            self._inverses.append(np.linalg.inv(blocks))

    def times(self, values: np.ndarray) -> np.ndarray:
        """Each day's precision times that day's values, both (days, stations)."""
        filled = np.where(self.gaps.present, values, 0)
        product = filled @ self.full
        for (days, missing), inverse in zip(self.gaps.batches, self._inverses, strict=True):
            where = days[:, None], missing
            filled[where] = -(inverse @ product[where][:, :, None])[:, :, 0]
        return filled @ self.full * self.gaps.present

    def total(self) -> np.ndarray:
        """The sum of the days' matrices."""
        lost = np.zeros(self.full.size)
        for (_, missing), inverse in zip(self.gaps.batches, self._inverses, strict=True):
            np.add.at(lost, (missing[:, :, None] * len(self.full) + missing[:, None, :]).ravel(), inverse.ravel())
        return len(self.gaps.present) * self.full - self.full @ lost.reshape(self.full.shape) @ self.full

    def diagonals(self) -> np.ndarray:
        """(days, stations): one over the variance of each value given the others; NaN where it is missing."""
        diagonals = np.tile(np.diag(self.full), (len(self.gaps.present), 1))
        for (days, missing), inverse in zip(self.gaps.batches, self._inverses, strict=True):
            rows = self.full[missing]
            diagonals[days] -= np.einsum("dms,dms->ds", inverse @ rows, rows)
        return np.where(self.gaps.present, diagonals, np.nan)
