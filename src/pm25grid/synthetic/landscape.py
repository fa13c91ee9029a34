"""What does not change in the generated world: coast, terrain, towns, roads and land cover."""

import numpy as np
import shapely
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.spatial import Delaunay

from pm25grid.grid import Grid
from pm25grid.synthetic.fields import Noise, Surface, generator

PIXEL = 1000.0
MARGIN = 40_000.0
PEOPLE_PER_KM2 = 280
# One CORINE pixel value from each of the nine groups, and the sea.
COVER = {
    "urban": 2, "industry": 3, "urban_green": 10, "crops": 12, "pasture": 18,
    "forest": 23, "scrub": 27, "wetland": 36, "water": 41,
}  # fmt: skip
SEA = 44


class Landscape:
    """Surfaces cover the grid and `MARGIN` around it. Without `land`, a sea cuts off the south-east."""

    def __init__(self, grid: Grid, land: shapely.Geometry | None, noise: Noise, seed: int) -> None:
        self.noise, self.seed = noise, seed
        xmin, ymin, xmax, ymax = self.bounds = grid.bounds
        self._x_edges = np.arange(xmin - MARGIN, xmax + MARGIN + PIXEL, PIXEL)
        self._y_edges = np.arange(ymin - MARGIN, ymax + MARGIN + PIXEL, PIXEL)
        self._x, self._y = x, y = np.meshgrid(self._x_edges[1:] - PIXEL / 2, self._y_edges[1:] - PIXEL / 2)
        self.land = self._draw_land() if land is None else land
        shapely.prepare(self.land)
        self._dry = dry = shapely.contains_xy(self.land, x, y)
        self._in_grid = dry & (grid.cell_index(x, y) >= 0)

        inland = distance_transform_edt(dry)
        relief = 0.55 * noise("hills", x, y, 12e3) + 0.3 * noise("uplands", x, y, 150e3)
        height = 100 * np.exp(relief + (y - (ymin + ymax) / 2) / 1500e3) * -np.expm1(-inland / 6)
        self.dry = self._surface(dry)
        self.shore_km = self._surface(inland)
        self.elevation = self._surface(np.minimum(height, 1300))

        self.towns, people = self._found_towns(height)
        self.population = self._surface(people)
        self.works = self.scatter("works", np.sqrt(people) * self._in_grid, 3 + len(self.towns) // 25)
        self.airports = self.towns[: min(19, 1 + len(self.towns) // 40)] + np.array([-9e3, 4e3])
        self.roads = {
            "highway": self._link(self.towns[: max(6, len(self.towns) // 8)]),
            "secondary": self._link(self.towns),
            "local": self._streets(people),
        }
        self.road_km = {kind: self._surface(self._lengths(lines)) for kind, lines in self.roads.items()}

        # Background PM2.5 (µg/m³) that nearby sources add on an ordinary day.
        works = gaussian_filter(self._count(self.works), 0.7)
        traffic = self.road_km["highway"].values + 0.3 * self.road_km["secondary"].values
        emitted = 0.036 * np.sqrt(people) + 0.8 * np.minimum(traffic, 2) + 9 * works
        self.industry = self._surface(works)
        self.emitted = self._surface(emitted)
        self.haze = self._surface(gaussian_filter(emitted, 3.0))

    def scatter(self, name: str, weight: np.ndarray, count: int) -> np.ndarray:
        """(count, 2) random points, in pixels drawn by weight."""
        random = generator(self.seed, name)
        pixel = random.choice(weight.size, count, p=weight.ravel() / weight.sum(dtype=float))
        centres = np.column_stack([self._x.ravel()[pixel], self._y.ravel()[pixel]])
        return centres + random.uniform(-0.45 * PIXEL, 0.45 * PIXEL, centres.shape)

    def site_weights(self) -> dict[str, np.ndarray]:
        """Where each type of monitor is put."""
        people = self.population.values.astype(float)
        weights = {
            "traffic": people**1.3 * (0.3 + self.road_km["highway"].values),
            "industrial": self.industry.values + 1e-12,
            "urban": people**1.3,
            "suburban": np.minimum(people, 600) ** 2 / (1 + people / 1500),
            "rural": 1 / (1 + people / 100),
        }
        return {kind: weight * self._in_grid for kind, weight in weights.items()}

    def cover(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """CORINE pixel values."""
        patch, tract = self.noise("patches", x, y, 700), self.noise("tracts", x, y, 5e3)
        built = self.population(x, y) * np.exp(0.6 * patch) > 1200
        height = self.elevation(x, y) * np.exp(0.3 * patch)
        rules = [
            (self.dry(x, y) < 0.5, SEA),
            (self.industry(x, y) * np.exp(0.5 * patch) > 0.1, COVER["industry"]),
            (built & (tract - patch > 1.2), COVER["urban_green"]),
            (built, COVER["urban"]),
            (tract + 0.5 * patch < -2.2, COVER["water"]),
            (tract + 0.5 * patch < -1.9, COVER["wetland"]),
            (height > 260, COVER["scrub"]),
            (tract + patch > 1.5, COVER["forest"]),
            (height > 110, COVER["pasture"]),
        ]
        conditions, codes = zip(*rules, strict=True)
        return np.select(conditions, codes, COVER["crops"]).astype(np.uint8)

    def sealed(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Imperviousness, per cent."""
        built = self.population(x, y) / 5000 + 3 * self.industry(x, y)
        return -100 * np.expm1(-built * np.exp(0.4 * self.noise("patches", x, y, 700)))

    def radiance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Night lights, nW/cm²/sr."""
        lit = 0.05 * self.population(x, y) ** 0.8 + 80 * self.industry(x, y) + 0.4 * self.haze(x, y)
        return lit * np.exp(0.25 * self.noise("lamps", x, y, 2e3))

    def ndvi(self, x: np.ndarray, y: np.ndarray, month: np.ndarray) -> np.ndarray:
        """`month` counts from January 1970."""
        leaves = 0.6 - 0.15 * np.cos(2 * np.pi * month / 12)
        leaves = leaves + 0.06 * self.noise("leaves", x + 1e3 * month, y, 4e3)
        return np.clip(leaves * (1 - 0.007 * self.sealed(x, y)), -0.2, 1)

    def _draw_land(self) -> shapely.Polygon:
        xmin, ymin, xmax, ymax = self.bounds
        width, height = xmax - xmin, ymax - ymin
        y = np.arange(self._y_edges[0], self._y_edges[-1] + 1, PIXEL / 2)
        x = xmin + width * (0.68 + 0.4 * (y - ymin) / height)
        x = x + 0.05 * width * self.noise("coast", 0 * y, y, height / 6)
        x = np.clip(x, xmin - MARGIN / 2, self._x_edges[-1])
        west = self._x_edges[0]
        return shapely.Polygon([(west, y[0]), *zip(x, y, strict=True), (west, y[-1])])

    def _found_towns(self, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The towns' centres, largest first, and the people in each pixel."""
        x, y, area = self._x, self._y, self._dry.sum()
        appeal = self._dry * np.exp(
            0.6 * self.noise("regions", x, y, 120e3) - height / 150 - (y - self.bounds[1]) / 500e3
        )
        count = max(12, area // 140)
        # The largest towns are inside the grid, however small it is.
        towns = np.vstack([self.scatter("cities", appeal * self._in_grid, 4), self.scatter("towns", appeal, count - 4)])
        sizes = np.arange(1, count + 1) ** -0.85
        sizes *= 0.9 * PEOPLE_PER_KM2 * area / sizes.sum()
        people = 0.1 * PEOPLE_PER_KM2 * area * appeal / appeal.sum()
        for (east, north), size in zip(towns, sizes, strict=True):
            radius = 19 * size**0.42
            near = tuple(
                slice(*np.searchsorted(axis, [centre - 4 * radius, centre + 4 * radius]))
                for axis, centre in ((y[:, 0], north), (x[0], east))
            )
            shape = np.exp(-((np.hypot(x[near] - east, y[near] - north) / radius) ** 1.6))
            people[near] += size * shape / shape.sum()
        return towns, people * self._dry * np.exp(0.5 * self.noise("estates", x, y, 1500) - 0.125)

    def _link(self, towns: np.ndarray) -> np.ndarray:
        """Winding roads between neighbouring towns, as straight links of (links, 2 ends, 2)."""
        corners = Delaunay(towns).simplices
        sides = np.stack([corners, np.roll(corners, 1, axis=1)], 2)
        length = np.linalg.norm(towns[sides[..., 0]] - towns[sides[..., 1]], axis=2)
        pairs = np.unique(np.sort(sides[length < length.max(1, keepdims=True)]), axis=0)
        along = np.linspace(0, 1, 13)[:, None]
        start, end = towns[pairs[:, 0], None], towns[pairs[:, 1], None]
        points = start + along * (end - start)
        bend = np.stack([self.noise(name, points[..., 0], points[..., 1], 8e3) for name in ("x", "y")], 2)
        points += 900 * np.sin(np.pi * along) * bend
        return self._on_land(np.stack([points[:, :-1], points[:, 1:]], 2).reshape(-1, 2, 2))

    def _streets(self, people: np.ndarray) -> np.ndarray:
        start = self.scatter("streets", people**0.7, max(200, self._dry.sum() // 2))
        step = generator(self.seed, "street ends").normal(0, 350, start.shape)
        return self._on_land(np.stack([start, start + step], 1))

    def _on_land(self, links: np.ndarray) -> np.ndarray:
        return links[(self.dry(links[..., 0], links[..., 1]) > 0.5).all(1)]

    def _lengths(self, links: np.ndarray, pieces: int = 16) -> np.ndarray:
        """Kilometres of road in each pixel."""
        start, step = links[:, :1], np.diff(links, axis=1)
        points = start + (np.arange(pieces)[:, None] + 0.5) / pieces * step
        km = np.linalg.norm(step, axis=2) / (1000 * pieces)
        return self._count(points.reshape(-1, 2), km.repeat(pieces))

    def _count(self, points: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.histogram2d(points[:, 1], points[:, 0], (self._y_edges, self._x_edges), weights=weights)[0]

    def _surface(self, values: np.ndarray) -> Surface:
        return Surface(values.astype(np.float32), self._x_edges[0], self._y_edges[0], PIXEL)
