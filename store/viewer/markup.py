"""HTML for notebooks. It takes their colours and fonts, and users' text stays text."""

from collections.abc import Iterable, Sequence
from html import escape

from PIL import Image

from .pictures import picture_url

MOST_ROWS = 10
QUIET = "opacity:.7"
_SHOWN = 240  # pixels of a picture's longer side


class Html(str):
    """Markup. Any other text is escaped."""


def tag(name: str, *children: object, **attributes: str) -> Html:
    inner = "".join(c if isinstance(c, Html) else escape(str(c)) for c in children if c is not None)
    named = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{named}>" + f"{inner}</{name}>" * (name != "img"))


def whole(title: str, facts: Iterable[str | None], *children: object) -> str:
    head = tag("b", title), tag("span", "".join(f" · {f}" for f in facts if f), style=QUIET)
    # Jupyter would take the dollar signs in users' text for formulas.
    html = tag("div", tag("p", *head), *children, class_="tex2jax_ignore mathjax_ignore")
    return html.encode(errors="backslashreplace").decode()


def table(names: Sequence[str], rows: Sequence[Sequence[object]], most: int = MOST_ROWS) -> Html:
    def line(cell: str, values: Sequence[object]) -> Html:
        style = "text-align:left;padding:2px 14px 2px 4px"
        return tag("tr", *(tag(cell, value, style=style) for value in values))

    more = [line("td", [f"and {len(rows) - most:,} more"])] * (len(rows) > most)
    body = tag("tbody", *(line("td", row) for row in rows[:most]), *more)
    html = tag("table", tag("thead", line("th", names)), body, style="margin:6px 0;width:auto")
    return html if rows else Html()


def items_line(title: str, items: Sequence[str], count: int | None = None) -> Html:
    more = (len(items) if count is None else count) - MOST_ROWS
    text = ", ".join(items[:MOST_ROWS]) + f", and {more:,} more" * (more > 0)
    return tag("p", tag("span", f"{title}: ", style=QUIET), text) if items else Html()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def gallery(figures: Iterable[tuple[Image.Image | None, Sequence[object]]]) -> Html:
    def figure(image: Image.Image | None, lines: Sequence[object]) -> Html:
        fit = f"max-width:100%;max-height:{_SHOWN}px;display:block;margin:0;border-radius:4px"
        picture = image and tag("img", src=picture_url(image), alt="", style=fit)
        captions = (tag("div", line, style="font-size:90%") for line in lines)
        return tag("div", picture, *captions, style=f"max-width:{_SHOWN}px;overflow-wrap:anywhere")

    style = "display:flex;flex-wrap:wrap;gap:8px"
    return tag("div", *(figure(*each) for each in figures), style=style)
