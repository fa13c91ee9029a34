"""Sums over monitors of a function of distance, for any cells and days.

A matrix product rounds differently by shape and thread count. Here each cell-day adds its terms in one order.
"""

import numpy as np

from pm25grid.compiled import compiled

STEPS_PER_ROOT_KM = 16
# A profile is a function tabulated at these distances (km), which crowd where it bends most.
KNOTS = (np.arange(2049) / STEPS_PER_ROOT_KM) ** 2
BLOCK = 256


def radial_sums(targets: np.ndarray, sources: np.ndarray, profile: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Σ coefficients[day, source] × profile(distance), as float32 (days, targets). Points are in metres."""
    spare = -len(sources) % 4
    east, north = np.ascontiguousarray((targets - sources[0]).T / 1000, np.float32)
    padded = np.pad((sources - sources[0]) / 1000, ((0, spare), (0, 0)))
    weights = np.pad(coefficients, ((0, 0), (0, spare)))
    sums = np.empty((len(coefficients), len(targets)), np.float32)
    _accumulate(east, north, *(np.ascontiguousarray(a, np.float32) for a in (padded, profile, weights)), sums)
    return sums


@compiled
def _accumulate(
    east: np.ndarray,
    north: np.ndarray,
    sources: np.ndarray,
    profile: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    basis = np.empty((4, BLOCK), np.float32)
    block = np.empty((len(weights), BLOCK), np.float32)
    steps, last = np.float32(STEPS_PER_ROOT_KM), np.float32(len(profile) - 2)
    for start in range(0, len(east), BLOCK):
        x, y = east[start : start + BLOCK], north[start : start + BLOCK]
        block.fill(0)
        # Four sources at a time, so that each sum is loaded and stored a quarter as often.
        for first in range(0, len(sources), 4):
            for k in range(4):
                row, x0, y0 = basis[k], sources[first + k, 0], sources[first + k, 1]
                for cell in range(len(x)):
                    dx, dy = x[cell] - x0, y[cell] - y0
                    row[cell] = min(np.sqrt(np.sqrt(dx * dx + dy * dy)) * steps, last)
                for cell in range(len(x)):
                    knot = np.uint32(row[cell])
                    low = profile[knot]
                    row[cell] = low + (row[cell] - np.float32(knot)) * (profile[knot + np.uint32(1)] - low)
            b0, b1, b2, b3 = basis[0], basis[1], basis[2], basis[3]
            for day in range(len(weights)):
                total, w = block[day], weights[day]
                w0, w1, w2, w3 = w[first], w[first + 1], w[first + 2], w[first + 3]
                for cell in range(len(x)):
                    total[cell] += (w0 * b0[cell] + w1 * b1[cell]) + (w2 * b2[cell] + w3 * b3[cell])
        for day in range(len(weights)):
            for cell in range(len(x)):
                sums[day, start + cell] = block[day, cell]
