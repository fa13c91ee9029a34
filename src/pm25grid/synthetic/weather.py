"""The generated world's weather. Patterns drift with the wind.

Methods take x and y in metres and `t` in days since 1970, as arrays that broadcast. Units are ERA5's.
"""

import numpy as np

from pm25grid.synthetic.fields import Noise, generator

LAST_DAY = 48_000  # in 2101
YEAR = 365.2425
# Weather systems travel more slowly than the wind at 10 m.
METRES_A_DAY = 0.4 * 86_400


class Weather:
    def __init__(self, noise: Noise, seed: int) -> None:
        self.noise = noise
        memory = 0.65 ** np.arange(30)
        memory /= np.linalg.norm(memory)
        shocks = generator(seed, "wind").standard_normal((2, LAST_DAY))
        self._wind = np.array([np.convolve(each, memory, "same") for each in shocks]) * 3.2 + [[2.0], [0.8]]
        self._travelled = METRES_A_DAY * (self._wind.cumsum(1) - self._wind / 2)

    def drifting(self, name: str, x: np.ndarray, y: np.ndarray, t: np.ndarray, scale: float) -> np.ndarray:
        """A standard normal field that the wind carries along."""
        east, north = _at(self._travelled, t)
        return self.noise(name, x - east, y - north, scale)

    def prevailing(self, t: np.ndarray) -> np.ndarray:
        """The eastward and northward wind over the whole world."""
        return _at(self._wind, t)

    def wind(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        u, v = self.prevailing(t)
        return u + 1.3 * self.drifting("u", x, y, t, 400e3), v + 1.3 * self.drifting("v", x, y, t, 400e3)

    def wind_speed(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.hypot(*self.wind(x, y, t))

    def anticyclone(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        return self.drifting("pressure", x, y, t, 900e3)

    def pressure(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        return 101_400 + 1000 * self.anticyclone(x, y, t)

    def temperature(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        air_mass = 2.2 * self.drifting("warmth", x, y, t, 600e3) + 0.3 * self.prevailing(t)[1]
        return 283.3 - 6.5 * winter(t) + 3 * daylight(t) + air_mass

    def dew_point(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        dryness = 0.6 * daylight(t) - 0.35 * winter(t) - 0.3 * self.front(x, y, t)
        return self.temperature(x, y, t) - 3 * np.exp(dryness)

    def humidity(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Per cent."""
        return 100 * _vapour_pressure(self.dew_point(x, y, t)) / _vapour_pressure(self.temperature(x, y, t))

    def front(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Standard normal; high under cloud and rain."""
        return 0.8 * self.drifting("front", x, y, t, 150e3) - 0.6 * self.anticyclone(x, y, t)

    def rain(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Metres in the whole of the day that holds `t`."""
        return 0.005 * np.maximum(self.front(x, y, np.floor(t) + 0.5), 0) ** 1.6

    def mixing_height(self, x: np.ndarray, y: np.ndarray, t: np.ndarray) -> np.ndarray:
        stirred = 0.09 * self.wind_speed(x, y, t) + 0.25 * self.drifting("mixing", x, y, t, 200e3)
        return 340 * np.exp(stirred + daylight(t) * (0.55 - 0.3 * winter(t)))


def winter(t: np.ndarray) -> np.ndarray:
    """1 in late January, -1 in late July."""
    return np.cos(2 * np.pi * (t - 22) / YEAR)


def daylight(t: np.ndarray) -> np.ndarray:
    """1 at 13:00, -1 at 01:00."""
    return np.cos(2 * np.pi * (t - 13 / 24))


def _vapour_pressure(kelvin: np.ndarray) -> np.ndarray:
    """Bolton's formula, in hPa."""
    return 6.112 * np.exp(17.67 * (kelvin - 273.15) / (kelvin - 29.65))


def _at(series: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Values that hold at each noon, interpolated."""
    day, share = np.divmod(t - 0.5, 1)
    index = day.astype(np.int64)
    return series[:, index] * (1 - share) + series[:, index + 1] * share
