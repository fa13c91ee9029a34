"""The generated world as MODIS sees it."""

from pathlib import Path

import numpy as np

from pm25grid.synthetic import granules
from pm25grid.synthetic.fields import generator
from pm25grid.synthetic.granules import Window
from pm25grid.synthetic.world import World

RETRIEVAL_ERROR = 0.03
# Retrievals this near a cloud are too high, and flagged.
CLOUD_EDGE = 0.12


class Scene:
    """The pixels of one window. Both products leave the sea empty."""

    def __init__(self, world: World, window: Window) -> None:
        self.world, self.window = world, window
        x, y = window.lattice.centres(world.grid.crs).T
        self.pixels = np.flatnonzero(world.landscape.dry(x, y) > 0)
        self.x, self.y = x[self.pixels], y[self.pixels]
        self.surface_bias = 1e-4 * world.landscape.sealed(self.x, self.y)

    def write_maiac(self, folder: Path, days: np.ndarray) -> list[Path]:
        cloudiness = self.world.sample(self.world.air.cloudiness, self.x, self.y, days)
        return [self._granule(folder, day, cloud) for day, cloud in zip(days, cloudiness, strict=True)]

    def write_ndvi(self, folder: Path, days: np.ndarray) -> list[Path]:
        paths = []
        for month in np.unique(days.astype("datetime64[M]")):
            ndvi = np.full((self.window.rows, self.window.columns), np.nan)
            ndvi.flat[self.pixels] = self.world.landscape.ndvi(self.x, self.y, month.astype(int))
            paths.append(granules.write_ndvi(folder, month, self.window, ndvi))
        return paths

    def _granule(self, folder: Path, day: np.datetime64, cloudiness: np.ndarray) -> Path:
        """One to three overpasses."""
        air, window = self.world.air, self.window
        random = generator(self.world.seed, "orbits", str(day), window.h, window.v)
        shape = (int(random.choice([1, 2, 2, 3])), window.rows * window.columns)
        layers = np.full((3, *shape), np.nan, np.float32)
        quality = np.full(shape, granules.CLOUDY, np.uint16)
        seen = np.flatnonzero(cloudiness < CLOUD_EDGE)
        if len(seen):
            at = self.x[seen], self.y[seen], self.world.clock(np.array([day])) + 0.5
            true, bluer = air.aod(*at) + self.surface_bias[seen], air.spectrum(*at, 470)
            for orbit in range(shape[0]):
                # The clouds move a little between overpasses.
                depth = cloudiness[seen] + 0.1 * orbit
                green = true + random.normal(0, RETRIEVAL_ERROR, len(seen)) + 0.15 * (depth >= 0)
                values = np.stack([green * bluer, green, 0.015 + 0.05 * true]).clip(-0.1, 3)
                flags = np.where(depth >= 0, granules.NEAR_CLOUD, np.where(true > 0.5, granules.SMOKE, granules.CLEAR))
                retrieved = depth < CLOUD_EDGE
                layers[:, orbit, self.pixels[seen[retrieved]]] = values[:, retrieved]
                quality[orbit, self.pixels[seen[retrieved]]] = flags[retrieved]
        aod047, aod055, uncertainty, qa = (each.reshape(-1, window.rows, window.columns) for each in (*layers, quality))
        return granules.write_maiac(folder, day, window, aod047, aod055, uncertainty, qa)
