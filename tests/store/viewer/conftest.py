"""A browser, and pages for it to open."""

import pytest
from playwright.sync_api import sync_playwright

import vidgraph
from support.browsers import program
from support.looking import LAPTOP
from support.pages import grey, write_story
from vidgraph.store.viewer.page import write_page


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program("chromium", "chromium-browser")
        )
        page, faults = chromium.new_context(offline=True).new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda r: r.url.startswith(("data:", "file:")) or faults.append(r.url))
        yield page, faults


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("story")
    write_story(folder / "store")
    write_page(store := vidgraph.open(folder / "store"), folder / "page.html", grey)
    return store, (folder / "page.html").as_uri()


@pytest.fixture
def visit(tab, story):
    """Go to a place in the story's page. No page may raise an error or request anything."""
    page, faults = tab

    def visit(place="", size=LAPTOP, url=story[1]):
        page.set_viewport_size(size)
        page.goto(f"{url}#{place}")
        return page

    faults.clear()
    yield visit
    assert not faults


@pytest.fixture
def show(visit, tmp_path):
    """Write and open a page of another store, by default tmp_path/store."""

    def show(store=None, decode=grey, **options):
        out = tmp_path / f"page{len(list(tmp_path.iterdir()))}.html"
        write_page(store or vidgraph.open(tmp_path / "store"), out, decode, **options)
        return visit(url=out.as_uri())

    return show
