"""What a cube's values rest on: where its monitors are, when they measured, and which cells are unlike theirs."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

MONITORS = "pm25grid_monitors"


@dataclass(frozen=True, eq=False)
class Support:
    monitors: np.ndarray  # (x, y) of the cells whose monitors informed the year
    measuring: np.ndarray  # (days,) how many of them measured PM2.5
    extrapolated: np.ndarray  # (cells,)

    @property
    def attributes(self) -> dict[str, str]:
        # As a variable, their number would keep years from opening together.
        return {MONITORS: json.dumps(np.unique(self.monitors, axis=0).tolist())}


def monitor_distance(attributes: dict[str, Any], xy: np.ndarray) -> np.ndarray:
    """Kilometres from each point to the nearest monitor of the cube with these attributes."""
    from pm25grid.interpolation.weighting import nearest_distance  # most linking is spared SciPy

    return nearest_distance(xy, np.array(json.loads(attributes[MONITORS]))).astype(np.float32)
