"""What came of a run, and the few lines that end it."""

import shlex
import textwrap
from dataclasses import dataclass, field

from ..redaction import redact
from ..store.maintenance.summary import by_cause, printable

_CAUSES = 3


@dataclass
class Outcome:
    extracted: int = 0
    complete: int = 0  # videos that the store already had
    failures: dict[str, str] = field(default_factory=dict)  # id: cause
    device: str | None = field(default=None, compare=False)  # with its precision; None if idle
    seconds: float = field(default=0, compare=False)  # of the whole run
    # Seconds for each stage, and for planning, loading, decoding and waiting. Threads and workers
    # overlap, so these may add up to more.
    spent: dict[str, float] = field(default_factory=dict, compare=False)


def format_seconds(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02d} min"
    return f"{minutes} min {rest:02d} s" if minutes else f"{seconds:.{1 if seconds < 10 else 0}f} s"


def describe_outcome(outcome: Outcome, store: str, page: str | None = None) -> str:
    """One line if there was nothing to do, and never fifteen."""
    store = redact(store)
    result = f"{outcome.extracted:,} extracted, {outcome.complete:,} already done"
    if not (outcome.extracted or outcome.failures):
        return printable(f"Nothing to do: {result}, in {store}" + f"; see {page}" * bool(page))
    lines = [f"{result}, {len(outcome.failures):,} failed, in {store}", *_times(outcome)]
    groups = [ids for _, ids in by_cause(outcome.failures)]
    for id, *alike in groups[:_CAUSES]:
        more = f" (and {len(alike):,} like it)" * bool(alike)
        lines.append(f"Failed: {id}{more}: {' '.join(outcome.failures[id].split())}")
    if others := sum(map(len, groups[_CAUSES:])):
        lines.append(f"Failed: {others:,} for other causes")
    quoted, steps = shlex.quote(store), {}
    if outcome.failures:
        steps[f"vidgraph info {quoted} --failures"] = "lists them; this command tries them again"
    if outcome.extracted or outcome.complete:
        steps[page or f"vidgraph view {quoted} -o page.html"] = "shows what was found, in a browser"
        steps[f"vidgraph info {quoted}"] = "lists the arrays"
        steps[f"vidgraph.open({store!r})"] = "reads them in Python"
    width = max(map(len, steps))
    lines += ["Next:", *(f"  {step:<{width}}  {what}" for step, what in steps.items())]
    return "\n".join(map(printable, lines))


def _times(outcome: Outcome) -> list[str]:
    if not outcome.device:
        return []
    took = f"Took {format_seconds(outcome.seconds)} on {outcome.device}"
    working = outcome.seconds - sum(outcome.spent.get(name, 0) for name in ("planning", "loading"))
    if outcome.extracted and working > 0:
        rate = outcome.extracted / working
        each = (
            f"{rate:,.1f} videos a second" if rate >= 1 else f"{format_seconds(1 / rate)} a video"
        )
        took += f": {each}, once loaded"
    ranked = sorted(outcome.spent.items(), key=lambda item: -item[1])
    parts = (f"{name} {format_seconds(seconds)}".replace(" ", "\0") for name, seconds in ranked)
    wrapped = textwrap.wrap(f"Time: {', '.join(parts)}", 100, subsequent_indent="  ", max_lines=3)
    return [took, *(line.replace("\0", " ") for line in wrapped)]
