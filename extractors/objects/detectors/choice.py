"""A detector as a recipe names it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Choice:
    """What is None is the model's own."""

    model: str
    weights: str | None = None
    config: str | None = None
    size: int | None = None
    queries: tuple[str, ...] = ()  # what a detector with an open vocabulary looks for

    def limits(self, short: int, long: int) -> tuple[int, int]:
        """The input's short side and the limit on its long one, given the model's own."""
        size = self.size or short
        return size, max(long, round(long * size / short))
