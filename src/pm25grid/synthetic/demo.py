"""The small world that `pm25grid demo` runs on."""

from collections.abc import Collection, Sequence
from pathlib import Path

from pm25grid.days import days_between
from pm25grid.grid import Grid
from pm25grid.synthetic.project import ONE_REANALYSIS, write_project
from pm25grid.synthetic.world import World

BOUNDS = (400_000, 300_000, 448_000, 364_000)
PERIOD = ("2019-01-01", "2020-12-31")


def demo_world(
    period: tuple[str, str] = PERIOD, bounds: tuple[float, float, float, float] = BOUNDS, monitors: int = 40
) -> World:
    """The world behind the demo's files. Its `truth` is what the cubes should show."""
    return World(Grid("EPSG:27700", 1000.0, bounds), days_between(*period), monitors)


def write_demo(
    folder: Path,
    world: World | None = None,
    predictors: Collection[str] = ONE_REANALYSIS,
    networks: Sequence[str] = ("aurn", "aqe"),
) -> Path:
    """Fill a folder with the files of `demo_world()`, and return the path of the config that reads them."""
    return write_project(folder, world or demo_world(), predictors, networks)
