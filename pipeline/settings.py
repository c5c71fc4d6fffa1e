"""The base of every table of a recipe."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A stage's settings: annotated fields with defaults, as in pydantic. They must fit JSON."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    alternatives: ClassVar[tuple[str, ...]] = ()  # overriding one of these keys drops the others
    # For a key that a store's settings lack: the value that held then, if not the default.
    formerly: ClassVar[dict[str, Any]] = {}
