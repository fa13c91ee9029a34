"""Settings of stage 2."""

from pydantic import Field, PositiveFloat, PositiveInt

from pm25grid.config.section import Section


class AodSettings(Section):
    trees: PositiveInt = Field(24, description="Trees in each wavelength's forest.")
    tried: PositiveInt = Field(20, description="Predictors tried at each split.")
    max_rows: PositiveInt | None = Field(
        200_000, description="The most observed cell-days that one tree draws; empty for all."
    )
    model_resolution: PositiveFloat = Field(
        10.0, description="CAMS is interpolated to pixels of this size, in km, as in the paper."
    )
    validation_trees: int = Field(
        8, ge=0, description="Trees of the forest scored on held-out days and gaps; 0 skips those scores."
    )
