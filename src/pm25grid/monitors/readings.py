"""What one source measured in one year, before cleaning."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from pm25grid.files import read_json, write_json

POLLUTANTS = ("pm25", "pm10")
SITE_COLUMNS = ["site_id", "name", "network", "site_type", "latitude", "longitude", "x", "y"]
# No instrument reports values at or beyond these, in µg/m³.
LOWEST, HIGHEST = -99.0, 9999.0

Dropped = Counter[tuple[str, str, str]]  # by step, pollutant and unit


@dataclass(frozen=True, eq=False)
class Readings:
    """`sites` has SITE_COLUMNS for every site that the source knows, with the source's words for types.

    `values` has site_id, pollutant, date, value (µg/m³), provisional, and hours: how many make the mean,
    or 0 for a value that was given for the whole day. A site-day may have one of each.
    """

    sites: pd.DataFrame
    values: pd.DataFrame
    dropped: Dropped

    def save(self, folder: Path | str) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.sites.to_parquet(Path(folder, "sites.parquet"), index=False)
        self.values.to_parquet(Path(folder, "values.parquet"), index=False)
        write_json(Path(folder, "dropped.json"), list(self.dropped.items()))

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        dropped = Counter({tuple(key): count for key, count in read_json(Path(folder, "dropped.json"))})
        sites, values = (pd.read_parquet(Path(folder, f"{name}.parquet")) for name in ("sites", "values"))
        return cls(sites, values, dropped)


def measurements(
    site_id: object, pollutant: str, time: np.ndarray, value: np.ndarray, daily: object, provisional: object
) -> pd.DataFrame:
    """One pollutant's values, without the missing ones. `time` starts the UTC hour, or the day if `daily`."""
    rows = pd.DataFrame(
        {
            "site_id": site_id,
            "pollutant": pd.Categorical.from_codes(np.full(len(time), POLLUTANTS.index(pollutant)), POLLUTANTS),
            "time": time.astype("datetime64[s]"),
            "daily": daily,
            "value": value,
            "provisional": provisional,
        }
    )
    return rows[~np.isnan(value)]


def no_measurements() -> pd.DataFrame:
    return measurements("", "pm25", np.array([], "datetime64[s]"), np.array([]), False, False)


def count(dropped: Dropped, step: str, rows: pd.DataFrame) -> None:
    for pollutant, number in rows["pollutant"].value_counts().items():
        dropped[step, str(pollutant), "values"] += int(number)


def within(rows: pd.DataFrame, days: np.ndarray) -> pd.DataFrame:
    return rows[(rows["time"] >= days[0]) & (rows["time"] < days[-1] + 1)]


def daily_means(rows: pd.DataFrame, days: np.ndarray, dropped: Dropped) -> pd.DataFrame:
    """`Readings.values` from `measurements`. The result does not depend on the order of the rows."""
    rows = within(rows, days)
    possible = (rows["value"] > LOWEST) & (rows["value"] < HIGHEST)
    count(dropped, "impossible value", rows[~possible])
    key = ["site_id", "pollutant", "daily", "time"]
    rows = rows[possible].sort_values([*key, "provisional"])
    for step, faulty in (
        ("repeated row", lambda rows: rows.duplicated([*key, "value"])),
        ("conflicting rows", lambda rows: rows.duplicated(key, keep=False)),
    ):
        marked = faulty(rows)
        count(dropped, step, rows[marked])
        rows = rows[~marked]
    means = (
        rows.assign(date=rows["time"].dt.floor("D"))
        .groupby(["site_id", "pollutant", "date", "daily"], observed=True, as_index=False)
        .agg(value=("value", "mean"), hours=("value", "size"), provisional=("provisional", "any"))
    )
    means["hours"] = means["hours"].mask(means.pop("daily"), 0)
    return means.astype({"site_id": "str", "pollutant": "str"})
