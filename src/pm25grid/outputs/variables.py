"""What the NetCDF files hold, and how it is packed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

FORMAT = 1
# The World Health Organization's 2021 guidelines for PM2.5, in µg/m³.
DAILY_GUIDELINE, ANNUAL_GUIDELINE = 15.0, 5.0


@dataclass(frozen=True, eq=False)
class Variable:
    """Stored as whole multiples of `step`. With 32 bits no year is clipped, and all share one packing."""

    name: str
    step: float
    attributes: dict[str, Any]
    dtype: str = "<i4"

    @property
    def fill(self) -> int:
        # The lowest integer differs from zero in one byte only, which compresses best.
        return int(np.iinfo(self.dtype).min)

    def pack(self, values: np.ndarray) -> np.ndarray:
        steps = np.rint(values * np.float32(1 / self.step))
        if not (steps.min() > self.fill and steps.max() < -self.fill):
            raise ValueError(f"{self.name} holds a missing or impossible value: {steps.min()} to {steps.max()}")
        return steps.astype(self.dtype)


def concentrations(mean: str, step: float) -> tuple[Variable, Variable, Variable]:
    """A mean over time, and the ends of its interval."""
    shared = {
        "standard_name": "mass_concentration_of_pm2p5_ambient_aerosol_particles_in_air",
        "units": "ug m-3",
        "cell_methods": "time: mean",
        "coverage_content_type": "modelResult",
        "comment": f"Rounded to the nearest {step:g} ug m-3.",
    }
    end = f"end of the 95% prediction interval of {mean} PM2.5"
    return (
        Variable("pm25", step, {"long_name": f"{mean} PM2.5"} | shared),
        Variable("pm25_lower", step, {"long_name": f"lower {end}"} | shared),
        Variable("pm25_upper", step, {"long_name": f"upper {end}"} | shared),
    )


def flag(name: str, long_name: str, meanings: str) -> Variable:
    attributes = {
        "long_name": long_name,
        "standard_name": "status_flag",
        "flag_values": np.array([0, 1], np.int8),
        "flag_meanings": meanings,
        "coverage_content_type": "qualityInformation",
    }
    return Variable(name, 1, attributes, "i1")


DAILY = concentrations("daily mean", 0.05)
MONITOR_DISTANCE = Variable(
    "monitor_distance",
    0.1,
    {
        "long_name": "distance to the nearest monitor that informed the year",
        "units": "km",
        "coverage_content_type": "qualityInformation",
    },
)
EXTRAPOLATED = flag(
    "extrapolated", "whether the cell is unlike every monitored cell", "like_monitored_cells extrapolated"
)
DAYS_ABOVE = Variable(
    "days_above_guideline",
    1,
    {
        "long_name": f"days with PM2.5 above the WHO guideline of {DAILY_GUIDELINE:g} ug m-3",
        "units": "1",
        "cell_methods": "time: sum",
        "coverage_content_type": "modelResult",
        "comment": "Counted from the predicted daily means, which vary less than measured ones.",
    },
)
