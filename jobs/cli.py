"""The `vidgraph` command. Each subcommand imports what it needs, so that all start quickly."""

import gc
import json
import logging
import sys
import traceback
from collections.abc import Mapping
from itertools import islice
from typing import Any

import click

from ..extractors.errors import ModelError
from ..manifests.errors import ManifestError
from ..pipeline.errors import RecipeError, VideoError
from ..redaction import redact
from ..store.errors import StoreError
from .column_options import column_options, read_ids
from .exports.export import FORMATS
from .extract_command import download, extract
from .search_command import search

LISTED = 20
PLAIN_ERRORS = (ManifestError, ModelError, OSError, RecipeError, StoreError, VideoError)


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except PLAIN_ERRORS as error:
            if ctx.meta.get("verbose"):
                click.echo(redact(traceback.format_exc()), err=True)
            click.echo(f"Error: {redact(str(error))}", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="vidgraph")
def main() -> None:
    """Frame features, objects, tracks, keyframes and scene graphs from video, in one Zarr store.

    Exit status: 0, all done; 1, some videos failed or are damaged; 2, bad usage or set-up.
    """
    logging.basicConfig(format="%(message)s")
    # Importing torch, or planning a large corpus, makes millions of objects that are not garbage.
    gc.set_threshold(100_000)


main.add_command(extract)
main.add_command(download)
main.add_command(search)


def _list(causes: Mapping[str, str], hint: str = "") -> None:
    for video_id, cause in islice(causes.items(), LISTED):
        click.echo(f"  {video_id}: {cause}")
    if len(causes) > LISTED:
        click.echo(f"  and {len(causes) - LISTED:,} more{hint}")


@main.command()
@click.argument("store")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--failures", is_flag=True, help="List every failed video with its cause.")
def info(store: str, as_json: bool, failures: bool) -> None:
    """Say what a store holds."""
    from ..store.maintenance.summary import describe, summarise
    from ..store.reader import open as open_store

    opened = open_store(store)
    if as_json:
        click.echo(json.dumps(opened.failures if failures else summarise(opened), indent=2))
    elif failures:
        for video_id, cause in opened.failures.items():
            click.echo(f"{video_id}: {cause}")
    else:
        click.echo(describe(summarise(opened)))


@main.command()
@click.argument("store")
@click.option("--repair", is_flag=True, help="Drop what is damaged, for `extract` to make again.")
def verify(store: str, repair: bool) -> None:
    """Check every byte, and name the videos that lack a stage. Only --repair writes."""
    from ..store.maintenance.verify import verify

    findings = verify(store, repair)
    lacking = {id: stages for id, stages in findings.lacking.items() if id not in findings.damaged}
    for line in [
        *(f"{id}: lacks {', '.join(stages)}" for id, stages in lacking.items()),
        *(f"{id}: {cause}" for id, cause in findings.damaged.items()),
        *findings.faults,
    ]:
        click.echo(line)
    incomplete = f", {len(lacking):,} lacking a stage" if lacking else ""
    click.echo(
        f"{findings.videos:,} videos checked, {len(findings.damaged):,} damaged{incomplete}."
    )
    if not (findings.sound or repair):
        click.echo("If this is a copy, finish copying. If not, run `vidgraph verify --repair`.")
    if not findings.sound or lacking:
        click.echo(f"`vidgraph extract -o {redact(store)}` makes what is lacking.")
    sys.exit(0 if findings.sound else 1)


@main.command()
@click.argument("store")
def compact(store: str) -> None:
    """Merge small parts, and drop replaced results. Safe beside readers and writers."""
    from ..store.maintenance.compaction import compact

    done = compact(store)
    click.echo(
        f"{done.parts_before:,} parts are now {done.parts_after:,};"
        f" {done.rows_dropped:,} outdated rows and {done.debris:,} leftovers were removed."
    )
    if done.rows_aside:
        click.echo(f"{done.rows_aside:,} earlier rows stay until their replacements exist.")


@main.command()
@click.argument("store")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--ids", "file", metavar="FILE", help="Further videos: a list or an annotation file.")
@column_options
def remove(store: str, ids: tuple[str, ...], file: str | None) -> None:
    """Delete videos from a store, with all their results. This cannot be undone."""
    from ..store.maintenance.removal import remove

    if not (chosen := [*ids, *(read_ids(file, store) or ())]):
        raise click.UsageError("name the videos to remove")
    click.echo(f"Videos removed: {remove(store, chosen):,}.")


@main.command()
@click.argument("stores", nargs=-1, required=True, metavar="STORE...")
@click.option("-o", "--output", "target", required=True, metavar="NEW", help="A path or URL.")
@click.option("--ids", metavar="FILE", help="Only these: a list or an annotation file.")
@column_options
@click.option("--only", default="", metavar="STAGE,...", help="These and what they need.")
def copy(stores: tuple[str, ...], target: str, ids: str | None, only: str) -> None:
    """Cut a subset of a store, or join stores that have the same settings."""
    from ..pipeline.planning.recipe import stage_names, with_defaults
    from ..store.maintenance.copying import copy

    count = copy(stores, target, read_ids(ids, *stores), stage_names(only), with_defaults)
    click.echo(f"Wrote {redact(target)}; videos copied: {count:,}.")


@main.command()
@click.argument("store")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("-o", "--output", "out", required=True, metavar="FILE", help="The HTML page.")
@click.option("--videos", metavar="DIR", help="Where the source files are, if they have moved.")
@click.option("--count", type=click.IntRange(1), help="Videos to show, if no ids are given.")
def view(**options: Any) -> None:
    """Write one self-contained page that shows what was extracted."""
    from .view import view

    shown = view(**{name: value for name, value in options.items() if value is not None})
    click.echo(f"Wrote {options['out']}; videos shown: {len(shown):,}.")


@main.command()
@click.argument("store")
@click.option("--format", required=True, type=click.Choice(list(FORMATS)))
@click.option("-o", "--output", "out", required=True, metavar="DIR")
@click.option("--ids", metavar="FILE", help="Only these, in order: a list or an annotation file.")
@column_options
@click.option("--split", metavar="NAME", help="The split in the files' names, such as val.")
@click.option("--array", metavar="NAME", help="npy: the array, such as embedding/features.")
@click.option("--query", metavar="TEXT", help="clips: cut search hits, not relation spans.")
@click.option("--top", type=click.IntRange(1), help="clips: the best so many; of hits, 10.")
@click.option("--subject", multiple=True, metavar="LABEL", help="clips: spans with this subject,")
@click.option("--predicate", multiple=True, metavar="NAME", help="this predicate,")
@click.option("--object", multiple=True, metavar="LABEL", help="this object,")
@click.option("--kind", multiple=True, metavar="KIND", help="spatial, motion or learned,")
@click.option("--min-score", type=click.FloatRange(0, 1), help="and at least this score.")
@click.option("--videos", metavar="DIR", help="Where the source files are, if they have moved.")
def export(ids: str | None, **options: Any) -> None:
    """Write arrays, keyframes, clips, tables, or the files that a published trainer reads."""
    from .exports.export import export

    given = {name: value for name, value in options.items() if value != ()}
    done = export(ids=read_ids(ids, options["store"]), **given)
    failed = f"; failed: {len(done.failures):,}" * bool(done.failures)
    click.echo(f"Wrote {options['out']}; videos exported: {done.videos:,}{failed}.")
    _list(done.failures)
    sys.exit(1 if done.failures else 0)


@main.command("import")
@click.argument("store")
@click.argument("folder")
@click.option("--name", required=True, help="The new stage; its array is NAME/features.")
@click.option(
    "--per-frame/--not-per-frame", default=None, help="Whether there is a row a sampled frame."
)
def import_(store: str, folder: str, name: str, per_frame: bool | None) -> None:
    """Add a folder of per-video .npy features, made elsewhere, as a stage."""
    from ..store.importing import import_features

    done = import_features(store, folder, name, per_frame)
    click.echo(f"{name}/features: imported for {done.videos:,} videos.")
    _list(dict.fromkeys(done.unmatched, "matches no video of the store"))
    _list(dict.fromkeys(done.lacking, "has no file"))


@main.command("train-predicates")
@click.argument("relations")
@click.option("-o", "--output", required=True, metavar="FILE", help="For graph.model.")
@click.option("--test", metavar="FILE", help="Relations to score the model on.")
@click.option("--seed", default=0, show_default=True)
def train_predicates(**options: Any) -> None:
    """Train the scene graph's predicate model on a JSON Lines file of relations."""
    from .train_predicates import train_predicates

    click.echo(train_predicates(**options))
