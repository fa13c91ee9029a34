"""The true PM2.5 of the generated world, and what models and satellites make of it.

Methods take x and y in metres and `t` in days since 1970, as arrays that broadcast.
Daily quantities want `t` at noon.
"""

import numpy as np

from pm25grid.synthetic.landscape import Landscape
from pm25grid.synthetic.weather import YEAR, Weather, winter

WEEKDAYS = np.array([1.08, 1.1, 0.85, 0.72, 1.03, 1.05, 1.07])  # from Thursday, as 1970 began


class Air:
    def __init__(self, landscape: Landscape, weather: Weather) -> None:
        self.landscape, self.weather = landscape, weather

    def pm25(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Background concentration in µg/m³: what a monitor away from any kerb or stack would read."""
        land, drifting = self.landscape, self.weather.drifting
        # No predictor shows these two, and only monitors can.
        unmapped = 0.07 * land.noise("soil", x, y, 25e3) + 0.12 * drifting("plumes", x, y, t, 40e3)
        imported = self.regional(x, y, t) * np.exp(unmapped - land.elevation(x, y) / 1300)
        stoves = np.exp(0.2 * land.noise("stoves", x, y, 6e3) * (1 + winter(t)))
        nearby = (0.75 * stoves * land.emitted(x, y) + self.downwind(x, y, t)) * self.trapping(x, y, t)
        total = imported + nearby * np.where(_is_bonfire_night(t), 4, 1) + self.sea_salt(x, y, t)
        return total * np.exp(0.05 * drifting("eddies", x, y, t, 3e3))

    def regional(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Episodes: worst in spring, in the south-east, under high pressure and on a continental wind."""
        weather = self.weather
        u, v = weather.prevailing(t)
        xmin, ymin, xmax, ymax = self.landscape.bounds
        gradient = (x - (xmin + xmax) / 2) / 1500e3 - (y - (ymin + ymax) / 2) / 1300e3
        spring = 0.2 * np.cos(2 * np.pi * (t - 75) / YEAR)
        episode = 0.48 * weather.drifting("episodes", x, y, t, 200e3) + 0.12 * weather.anticyclone(x, y, t)
        washed = 0.1 * np.sqrt(1000 * weather.rain(x, y, t))
        return 7.5 * np.exp(episode + gradient + spring - 0.07 * u + 0.03 * v - washed)

    def trapping(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        """What local emissions amount to on a day, against an ordinary one."""
        activity = WEEKDAYS[t.astype(np.int64) % 7] * (1 + 0.15 * winter(t))
        return activity * (800 / self.weather.mixing_height(x, y, t)) ** 0.9

    def downwind(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        u, v = self.weather.prevailing(t)
        return 0.5 * self.landscape.haze(x - 900 * u, y - 900 * v)

    def sea_salt(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.hypot(*self.weather.prevailing(t)) * 0.2 * np.exp(-self.landscape.shore_km(x, y) / 12)

    def modelled_pm25(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        """A transport model: too low, blurred, and wrong by a third over whole regions."""
        error = 0.33 * self.weather.drifting("model error", x, y, t, 200e3) - 0.1 * winter(t)
        error = error + 0.1 * self.landscape.noise("inventory", x, y, 60e3)
        local = 0.7 * self.landscape.haze(x, y) * self.trapping(x, y, t)
        return (0.72 * self.regional(x, y, t) + local) * np.exp(error)

    def aod(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The true optical depth at 550 nm."""
        return self._column(self.pm25(x, y, t), x, y, t)

    def modelled_aod(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        """At 550 nm, and at any time of day."""
        error = 0.25 * self.weather.drifting("reanalysis error", x, y, t, 300e3)
        return 1.15 * self._column(self.regional(x, y, t) + 1.5, x, y, t) * np.exp(error)

    def spectrum(self, x: np.ndarray, y: np.ndarray, t: np.ndarray, nanometres: float) -> np.ndarray:
        """Optical depth at a wavelength, against that at 550 nm."""
        return (nanometres / 550) ** -(1.1 + 0.25 * self.weather.drifting("particle size", x, y, t, 400e3))

    def cloudiness(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Negative where a satellite sees the ground: about a tenth of the time, and less in winter."""
        ragged = self.weather.drifting("clouds", x, y, t, 14e3)
        return 1.32 + 0.3 * winter(t) + 0.85 * self.weather.front(x, y, t) + 0.55 * ragged

    def _column(self, pm25: np.ndarray, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        aloft = 0.05 * np.exp(0.6 * self.weather.drifting("dust aloft", x, y, t, 350e3) - 0.35 * winter(t))
        return aloft + 0.009 * pm25 * (1 - 0.3 * winter(t))


def _is_bonfire_night(t: np.ndarray) -> np.ndarray:
    day = t.astype(np.int64).astype("datetime64[D]")
    return day == (day.astype("datetime64[Y]") + np.timedelta64(10, "M")) + np.timedelta64(4, "D")
