"""Whatever goes wrong, the same command carries on to the same result."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support.project import PM25GRID, town

from pm25grid.files import read_json
from pm25grid.workflow.status import stale_years


def test_a_missing_file_is_named_and_nothing_is_given_up(project):
    (project.folder / "observations.csv").rename(project.folder / "away.csv")
    output = project.run(succeeds=False)
    assert "observations.csv" in output and "Traceback" not in output
    (project.folder / "away.csv").rename(project.folder / "observations.csv")
    assert project.pending() == set()


def test_check_lists_every_problem(project):
    assert "ready to run" in project.call(*PM25GRID, "check", "config.yaml")
    (project.folder / "weather_2020.nc").unlink()
    project.change(predictors={"height": {"source": "raster", "files": "height.tif"}})
    output = project.call(*PM25GRID, "check", "config.yaml", succeeds=False)
    assert "2020-01-01 to 2020-01-20" in output and "height.tif" in output and "2 problems" in output
    table = pd.read_csv(project.folder / "observations.csv")
    table[table["site_id"] < "S03"].to_csv(project.folder / "observations.csv", index=False)
    assert "too few monitors" in project.call(*PM25GRID, "check", "config.yaml", succeeds=False)


@pytest.mark.slow
def test_a_failing_year_keeps_its_old_cube_and_lets_the_others_finish(project, built_town, monkeypatch):
    table = pd.read_csv(project.folder / "observations.csv")
    table[(table["time"] > "2020") | (table["site_id"] == "S00")].to_csv(
        project.folder / "observations.csv", index=False
    )
    project.change(seed=1)
    output = project.run(succeeds=False)
    assert "monitor" in output.partition("Error:")[2] and "Log: results/logs/2019/" in output
    assert "Traceback" not in output
    np.testing.assert_array_equal(project.values(2019), built_town.values(2019))
    assert not np.array_equal(project.values(2020), built_town.values(2020))
    monkeypatch.chdir(project.folder)
    assert list(stale_years("config.yaml")) == [2019]
    assert "the step 2019/" in (project.folder / "results" / "report.html").read_text()


@pytest.mark.slow
def test_days_that_a_predictor_lacks_are_named(project):
    with xr.load_dataset(project.folder / "weather_2020.nc") as weather:
        weather.drop_sel(time=["2020-01-07", "2020-01-08"]).to_netcdf(project.folder / "weather_2020.nc")
    assert "2020-01-07" in project.run(succeeds=False).partition("Error:")[2]


@pytest.mark.slow
def test_a_second_run_in_the_folder_is_refused(built_town, tmp_path):
    project = town(tmp_path)
    first = project.start()
    first.stdout.readline()
    os.killpg(first.pid, signal.SIGSTOP)
    try:
        assert "Another run is using" in project.run(succeeds=False)
        with pytest.raises(AssertionError, match="Another run is using"):
            project.snakemake("--nolock", "--rerun-incomplete")
    finally:
        os.killpg(first.pid, signal.SIGCONT)
    first.communicate()
    assert first.returncode == 0
    np.testing.assert_array_equal(project.values(2020), built_town.values(2020))


@pytest.mark.slow
def test_twenty_kills_lose_nothing(small_demo, tmp_path):
    """Half the kills spare the jobs, which then outlive their run. The later ones hit a rerun."""
    project = small_demo.copy(tmp_path, results=False)
    years, work = project.config["years"], tmp_path / "results" / "work"
    chance, kills, kept = random.Random(5), 0, {}
    ever_built = set()
    while kills < 20:
        run = project.start()
        try:
            run.wait(chance.uniform(1, 10))
        except subprocess.TimeoutExpired:
            (os.killpg if chance.random() < 0.5 else os.kill)(run.pid, signal.SIGKILL)
            kills += 1
        killed_at = time.time()
        output = run.communicate()[0]
        assert run.returncode in (0, -signal.SIGKILL), output
        for year in years:
            if year in ever_built or project.cube_path(year).exists():
                ever_built.add(year)
                np.testing.assert_array_equal(project.values(year), small_demo.values(year))
        for record, identity in kept.items():
            assert read_json(record)["id"] == identity, f"{record} was computed again"
        for record in work.glob("*/*/????-??-??_*/step.json"):
            with suppress(OSError):
                if record.stat().st_mtime < killed_at - 3 and str(record.parent.name)[:10] in output:
                    kept[record] = read_json(record)["id"]
        if run.returncode == 0:
            kept = {}
            for year in years:
                for step in ("fit_aod", "fit", "assemble", "install"):
                    (work / str(year) / step / "step.json").unlink()
    project.run()
    for year in years:
        np.testing.assert_array_equal(project.values(year), small_demo.values(year))
    assert not list(tmp_path.glob("results/**/.partial-*"))


@pytest.mark.slow
def test_a_full_disk_loses_nothing(built_town, tmp_path):
    project = town(tmp_path)
    disk = tmp_path / "results"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300k", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        output = project.run(succeeds=False)
        assert "disk is full" in output or "No space left" in output
        assert "Traceback" not in output
        subprocess.run(["mount", "-o", "remount,size=200m", disk], check=True)
        project.run()
        np.testing.assert_array_equal(project.values(2020), built_town.values(2020))
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
