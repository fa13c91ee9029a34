"""The name of each source in a config. Modules load on demand, so a job depends only on its own source."""

from importlib import import_module
from typing import Any

from pm25grid.sources.base import Source

MONITOR_SOURCES = {
    "table": "table.Table",
    "openair": "openair.Openair",
    "ukair_csv": "ukair_csv.UkAirCsv",
}
PREDICTOR_SOURCES = {
    "netcdf": "netcdf.NetCdf",
    "raster": "raster.Raster",
    "vector": "vector.Vector",
    "points": "points.Points",
    "era5": "era5.Era5",
    "era5_land": "era5_land.Era5Land",
    "uerra": "uerra.Uerra",
    "cams_aod": "cams_aod.CamsAod",
    "cams_pm25": "cams_pm25.CamsPm25",
    "cams_europe": "cams_europe.CamsEurope",
    "emep4uk": "emep4uk.Emep4uk",
    "emep_mscw": "emep_mscw.EmepMscw",
    "maiac": "maiac.Maiac",
    "ndvi": "ndvi.Ndvi",
    "night_lights": "night_lights.NightLights",
    "elevation": "elevation.Elevation",
    "land_cover": "land_cover.LandCover",
    "imperviousness": "imperviousness.Imperviousness",
    "population": "population.Population",
    "roads": "roads.Roads",
    "airports": "airports.Airports",
    "shore": "shore.Shore",
}
BOUNDARY_SOURCES = {"boundary": "boundary.Boundary"}
SOURCES = MONITOR_SOURCES | PREDICTOR_SOURCES | BOUNDARY_SOURCES


def module_of(name: str) -> str:
    return "pm25grid.sources." + SOURCES[name].rpartition(".")[0]


def class_of(name: str) -> type[Source]:
    return getattr(import_module(module_of(name)), SOURCES[name].rpartition(".")[2])


def build_source(settings: dict[str, Any]) -> Any:
    return class_of(settings["source"]).model_validate(settings)
