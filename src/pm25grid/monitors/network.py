"""One year's cleaned monitors, as the stages see them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from pm25grid.grid import Places

SITE_TYPES = ("traffic", "industrial", "urban", "suburban", "rural")
HOTSPOT_TYPES = ("traffic", "industrial")
_ARRAYS = ("days", "pm25", "pm10", "provisional")


@dataclass(frozen=True, eq=False)
class Monitors:
    """Daily means in µg/m³, as float64 (days, sites) with NaN for none. Zeros and negatives are kept.

    `sites` has a row for each column, in order of `site_id`:
    site_id, name, network   text; `site_id` is unique
    site_type                one of SITE_TYPES, or "unknown"
    hotspot                  whether the type is in HOTSPOT_TYPES
    latitude, longitude      WGS84
    x, y                     the site in the grid's CRS
    cell_x, cell_y           the centre of its cell, also beyond the bounds
    in_grid                  whether that cell is in the mask
    station                  an integer that co-located instruments share
    """

    crs: str
    sites: pd.DataFrame
    days: np.ndarray
    pm25: np.ndarray
    pm10: np.ndarray
    provisional: np.ndarray  # bool: a value of that site-day is known not to be ratified

    @property
    def places(self) -> Places:
        return Places(self.crs, self.sites["x"].to_numpy(), self.sites["y"].to_numpy())

    @property
    def cells(self) -> Places:
        return Places(self.crs, self.sites["cell_x"].to_numpy(), self.sites["cell_y"].to_numpy())

    def select(self, sites: np.ndarray) -> Self:
        """The same days at some of the sites."""
        return replace(
            self,
            sites=self.sites.iloc[sites].reset_index(drop=True),
            pm25=self.pm25[:, sites],
            pm10=self.pm10[:, sites],
            provisional=self.provisional[:, sites],
        )

    def save(self, folder: Path) -> None:
        self.sites.to_parquet(folder / "sites.parquet")
        np.savez(folder / "daily.npz", crs=self.crs, **{name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        with np.load(Path(folder, "daily.npz")) as stored:
            sites = pd.read_parquet(Path(folder, "sites.parquet"))
            return cls(str(stored["crs"]), sites, *(stored[name] for name in _ARRAYS))
