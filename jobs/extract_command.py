"""The options of `vidgraph extract` and `vidgraph download`."""

import json
import re
import sys
import tomllib
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict
from inspect import signature
from typing import Any

import click

from ..redaction import redact
from .column_options import column_options, given_columns


def _settings(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    settings = {}
    for key, equals, text in (pair.partition("=") for pair in pairs):
        if not equals:
            raise click.BadParameter(f"{key!r} is not KEY=VALUE")
        try:
            settings[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            settings[key.strip()] = text or None  # a bare word needs no quotes
    return settings


def _remember(context: click.Context, option: click.Parameter, value: bool) -> bool:
    context.meta[str(option.name)] = value
    return value


def _shard(_: click.Context, __: click.Parameter, text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise click.BadParameter(f"{text!r} is not I/N, such as 0/8")
    return int(match[1]), int(match[2])


def recipe_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--only", default="", metavar="STAGE,...", help="These and what they need."),
        click.option(
            "--set",
            "settings",
            multiple=True,
            callback=_settings,
            metavar="KEY=VALUE",
            help="Override a setting, such as frames.fps=1.",
        ),
        click.option(
            "--recipe", metavar="NAME|FILE", help="Default: the store's own, or else `default`."
        ),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("source", nargs=-1)
@click.option("-o", "--output", "store", required=True, metavar="STORE", help="A path or URL.")
@recipe_options
@click.option("--redo", default="", metavar="STAGE,...", help="Let changed settings replace these.")
@click.option("--videos", metavar="DIR", help="Where the ids of an annotation file are found.")
@column_options
@click.option("--same-footage", is_flag=True, help="Trust files that the store has no hash of.")
@click.option("--device", metavar="DEVICE", help="cpu, cuda or cuda:N. Default: all GPUs, or cpu.")
@click.option("--ray", metavar="local|ADDRESS", help="Run on Ray: a private one, or a cluster.")
@click.option("--worker-cores", type=click.IntRange(1), help="Cores for each CPU worker on Ray.")
@click.option("--max-workers", type=click.IntRange(1), help="The most workers on Ray.")
@click.option("--shard", default="0/1", callback=_shard, metavar="I/N", help="Share I, from 0.")
@click.option(
    "--deadline",
    type=click.FloatRange(0, min_open=True),
    default=60,
    show_default=True,
    help="Seconds without progress before a decoder is killed.",
)
@click.option(
    "--commit-every",
    type=click.FloatRange(0),
    default=20,
    show_default=True,
    help="Seconds that finished videos may wait in memory.",
)
@click.option("--allow-failures", is_flag=True, help="Exit with 0 although some videos failed.")
@click.option("--page", metavar="FILE", help="Then write the viewer page of a few videos.")
@click.option("-v", "--verbose", is_flag=True, callback=_remember, help="Show tracebacks.")
@click.option("--dry-run", is_flag=True, help="Report the work left; write and load nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as JSON.")
def extract(
    dry_run: bool, as_json: bool, page: str | None, allow_failures: bool, **options: Any
) -> None:
    """Extract from folders, files or manifests whatever the store still lacks.

    With no SOURCE, take the videos that the store already has.
    """
    # What a user's stage prints must not spoil the JSON.
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        facts, text = _dry_run(options) if dry_run else _run(options, page)
    click.echo(json.dumps(facts, indent=2) if as_json else text)
    # A shard may hold only bad videos, but if a whole corpus does, the job has failed.
    is_usable = facts.get("extracted") or facts["complete"] or options["shard"][1] > 1
    sys.exit(1 if facts.get("failures") and not (allow_failures and is_usable) else 0)


def _run(options: dict[str, Any], page: str | None) -> tuple[dict[str, Any], str]:
    from .extract import extract
    from .outcome import describe_outcome

    outcome, store = extract(**options, **given_columns()), options["store"]
    if page := page if outcome.extracted or outcome.complete else None:
        from .view import view

        view(store, page, count=4)
    facts = {"store": redact(store), **asdict(outcome), "page": page}
    return facts, describe_outcome(outcome, store, page)


def _dry_run(options: dict[str, Any]) -> tuple[dict[str, Any], str]:
    from ..manifests.columns.options import Columns
    from ..pipeline.planning.kinds import importable
    from .dry_run import forecast
    from .planning import plan_run

    planning = {name: options[name] for name in signature(plan_run).parameters if name in options}
    with importable(options["recipe"]):
        plan = plan_run(**planning, columns=Columns(**given_columns()), fetch_weights=False)
        found = forecast(plan, options["deadline"])
    return asdict(found), redact(found.describe())


@click.command()
@recipe_options
def download(recipe: str | None, settings: dict[str, Any], only: str) -> None:
    """Fetch a recipe's weights into the cache, for nodes that have no network."""
    from ..pipeline.planning.differences import digests
    from ..pipeline.planning.kinds import importable
    from ..pipeline.planning.recipe import load_recipe

    with importable(recipe):
        for name, stage in load_recipe(recipe, settings, only).stages.items():
            for key, digest in digests(stage).items():
                click.echo(f"{name}.{key}: sha256 {digest}")
