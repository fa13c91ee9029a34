"""Configs for the real data: London 2020, and Great Britain in March 2016."""


def london(data):
    monitors, static = data / "gb" / "london-laqn-daily-1993-2022", data / "gb" / "static"
    traffic = {"column": "all_motor_vehicles", "statistic": "sum", "where": {"year": 2022}}
    return {
        "years": [2020],
        "grid": {"crs": "EPSG:27700", "resolution": 1000, "bounds": [512000, 155000, 544000, 209000]}
        | {"boundary": str(static / "gb_boundary.geojson")},
        "monitors": {"london": _table(monitors)},
        "predictors": _british_layers(static)
        | {
            "weather": {"source": "era5", "files": str(data / "gb" / "era5-netcdf" / "era5_london_*.nc")},
            "traffic": {"source": "points", "files": str(static / "traffic_counts_london.csv.gz")} | traffic,
        },
    }


def march_2016(data):
    national, static = data / "gb" / "aurn-national-2016-03", data / "gb" / "static"
    model = {"sites": str(national / "sites.csv"), "column": "emep_pm25", "role": "transport_model"}
    weather = {"columns": ["temperature", "relative_humidity", "pressure"]}
    return {
        "years": [2016],
        "period": ["2016-03-01", "2016-03-31"],
        "grid": {"bounds": [0, 0, 660000, 1225000], "boundary": str(static / "gb_boundary.geojson")},
        "monitors": {"aurn": _table(national)},
        "predictors": _british_layers(static)
        | {
            "emep": {"source": "points", "files": str(national / "model.csv.gz")} | model,
            "weather": {"source": "points", "files": str(national / "weather.csv.gz")} | weather,
            "shore": {"source": "shore", "files": str(static / "gb_boundary.geojson")},
        },
    }


def _table(folder):
    files = {"sites": str(folder / "sites.csv"), "observations": str(folder / "observations.csv.gz")}
    return {"source": "table"} | files


def _british_layers(static):
    people = {"column": "population", "statistic": "sum"}
    return {
        "elevation": {"source": "raster", "files": str(static / "elevation_30s.tif"), "statistic": "mean"},
        "population": {"source": "points", "files": str(static / "lsoa_population_2019.csv.gz")} | people,
        "airports": {
            "source": "points",
            "files": str(static / "airports_uk.csv"),
            "statistic": "inverse_distance",
        },
    }
