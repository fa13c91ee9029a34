import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

from pm25grid.forest import ForestRegressor


@pytest.mark.slow
def test_held_out_monitors_are_predicted_as_well_as_by_scikit_learn(real_data):
    frame = pd.read_csv(real_data / "tables/us_southeast/cmaq_aqs_matched.csv.gz", parse_dates=["date"])
    X = frame.drop(columns=["time_id", "space_id", "spacetime_id", "pm25", "date"]).assign(
        day=frame.date.dt.day_of_year
    )
    y, held_out = np.log(frame.pm25 + 3), frame.space_id % 4 == 0
    ours, theirs = (
        kind(300, max_features=0.5, min_samples_split=6, random_state=0)
        .fit(X[~held_out], y[~held_out])
        .score(X[held_out], y[held_out])
        for kind in (ForestRegressor, RandomForestRegressor)
    )
    assert ours > max(0.5, theirs - 0.005)
