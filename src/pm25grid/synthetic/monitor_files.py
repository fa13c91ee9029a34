"""The generated world's monitors as openair's hourly files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pm25grid.synthetic.fields import generator
from pm25grid.synthetic.rdata import write_rdata
from pm25grid.synthetic.world import World

METADATA = {
    "aurn": "AURN_metadata.RData",
    "aqe": "AQE_metadata.RData",
    "saqn": "SCOT_metadata.RData",
    "waqn": "WAQ_metadata.RData",
    "imperial": "sites.RData",
}
LOCATION_TYPES = {
    "traffic": "Urban Traffic",
    "industrial": "Urban Industrial",
    "urban": "Urban Background",
    "suburban": "Suburban Background",
    "rural": "Rural Background",
}
IMPERIAL_TYPES = LOCATION_TYPES | {
    "traffic": "Roadside",
    "industrial": "Industrial",
    "suburban": "Suburban",
    "rural": "Rural",
}
# The hours' shares of a day's mean, less one.
RUSH_HOURS = 0.2 * np.cos(4 * np.pi * (np.arange(24) - 8) / 24)


def write_openair(folder: Path, world: World, networks: Sequence[str] = ("aurn",)) -> None:
    """A folder for each network. The first network's last site is also in the second, if there is one."""
    shares = np.array_split(np.arange(len(world.sites)), len(networks))
    if len(networks) > 1:
        shares[1] = np.append(shares[0][-1], shares[1])
    for network, share in zip(networks, shares, strict=True):
        write_rdata(folder / network / METADATA[network], _metadata(world.sites.iloc[share], network))
    for year in world.years:
        monitors = world.monitors(year)
        hours = (monitors.days[:, None] + np.arange(24).astype("timedelta64[h]")).ravel()
        for column, site in enumerate(monitors.sites.itertuples()):
            random = generator(world.seed, "hours", site.site_id, year)
            readings = {
                name: _hourly(daily[:, column], random)
                for name, daily in (("PM2.5", monitors.pm25), ("PM10", monitors.pm10))
                if not np.isnan(daily[:, column]).all()
            }
            for network, share in zip(networks, shares, strict=True):
                if site.station in share:
                    frames = _site_year(site.site_id, site.name, year, hours, readings, network)
                    write_rdata(folder / network / f"{site.site_id}_{year}.RData", frames)


def _hourly(daily: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Hours that average to each day's value. Some lost days keep a few hours, too few to count."""
    scatter = random.normal(0, 1.5, (len(daily), 24))
    hours = daily[:, None] * (1 + RUSH_HOURS) + scatter - scatter.mean(1, keepdims=True)
    cut_short = np.isnan(daily) & (random.random(len(daily)) < 0.2)
    hours[cut_short, :9] = 12 + scatter[cut_short, :9]
    return hours.round(1).ravel()


def _site_year(
    code: str, name: str, year: int, hours: np.ndarray, readings: dict[str, np.ndarray], network: str
) -> dict[str, pd.DataFrame]:
    def throughout(text: str) -> pd.Categorical:
        return pd.Categorical.from_codes(np.zeros(len(hours), int), [text])

    if network == "imperial":
        lower = {pollutant.lower().replace(".", ""): values for pollutant, values in readings.items()}
        return {"x": pd.DataFrame({"date": hours, **lower, "site": throughout(code)})}
    identity = {"site": throughout(name), "code": throughout(code)}
    return {f"{code}_{year}": pd.DataFrame({"date": hours, **readings, **identity})}


def _metadata(sites: pd.DataFrame, network: str) -> dict[str, pd.DataFrame]:
    opened = sites["opened"].astype(str) + "-01-01"
    if network == "imperial":
        names = {"site_id": "SiteCode", "name": "SiteName", "latitude": "Latitude", "longitude": "Longitude"}
        table = sites[list(names)].rename(columns=names)
        kinds = sites["site_type"].map(IMPERIAL_TYPES)
        return {"sites": table.assign(Classification=kinds, OpeningDate=pd.to_datetime(opened), ClosingDate=np.nan)}
    table = sites[["site_id", "latitude", "longitude"]].assign(
        site_name=sites["name"],
        location_type=sites["site_type"].map(LOCATION_TYPES),
        start_date=opened,
        end_date="ongoing",
        ratified_to="2099-12-31",
    )
    fitted = {"PM2.5": sites["has_pm25"], "PM10": sites["has_pm10"]}
    return {"metadata": pd.concat(table[has].assign(parameter=name) for name, has in fitted.items())}
