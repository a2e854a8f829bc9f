"""The `calibration` settings, which conf/calibration/default.yaml explains."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from flowuq.schema.settings import Settings


@dataclass(frozen=True)
class CalibrationSettings(Settings):
    variance_floor: NonNegativeFloat
    state_patterns: PositiveInt
    state_strengths: Annotated[tuple[NonNegativeFloat, ...], Field(min_length=1)]
    distance_share: Annotated[float, Field(ge=0, lt=1)]
    drift_horizon: PositiveFloat
    drift_evidence: NonNegativeFloat
    drift_growth: Annotated[float, Field(ge=0, le=1)]
    longest_horizon: PositiveFloat
    start_up: Annotated[float, Field(ge=0, le=0.25)]
    resting_share: PositiveFloat
    near_zero: NonNegativeFloat
    bound_smoothing: NonNegativeFloat
