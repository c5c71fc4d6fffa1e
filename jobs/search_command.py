"""`vidgraph search`."""

import json

import click


@click.command()
@click.argument("store")
@click.argument("text")
@click.option("--top", type=click.IntRange(1), default=10, show_default=True, help="Hits to give.")
@click.option("--video", metavar="ID", help="Give this video's moments: relevant, and spread out.")
@click.option("--only", default="", metavar="STAGE,...", help="Such as `speech`.")
@click.option("--model", metavar="DIR", help="Where the store's model is, if it has moved.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--page", metavar="FILE", help="Write a page that shows the hits.")
def search(
    store: str,
    text: str,
    top: int,
    video: str | None,
    only: str,
    model: str | None,
    as_json: bool,
    page: str | None,
) -> None:
    """Find the videos that show or say TEXT, and the best moment of each."""
    from ..pipeline.search import search
    from ..store.reader import Store
    from ..store.selecting import select

    opened = Store(store)
    among = opened if video is None else opened[select(opened, [], [video])[0][0]]
    hits = search(among, text, top, only=only, model=model)
    if as_json:
        click.echo(json.dumps([hit._asdict() for hit in hits], indent=2))
    elif not hits:
        click.echo("Nothing matches.")
    width = max((len(hit.id) for hit in hits), default=0)
    for hit in () if as_json else hits:
        said = f'  "{hit.text}"' if hit.text else ""
        click.echo(f"{hit.score:6.2f}  {hit.id:{width}}  {hit.start:.1f} to {hit.end:.1f} s{said}")
    if page and hits:
        from .view import view

        view(store, page, hits=hits)
        click.echo(f"Wrote {page}.", err=True)
