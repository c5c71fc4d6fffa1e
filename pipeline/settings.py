"""The base of every table of a recipe."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A stage's settings: annotated fields with defaults, as in pydantic. They must fit JSON."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    alternatives: ClassVar[tuple[str, ...]] = ()  # overriding one of these keys drops the others
