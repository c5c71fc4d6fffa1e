"""Reading and clicking a page that a browser has open."""

import base64
import io

import numpy as np
from PIL import Image

LAPTOP, NARROW = {"width": 1366, "height": 768}, {"width": 683, "height": 768}


def texts(page, selector):
    script = "(selector) => [...document.querySelectorAll(selector)].map((one) => one.textContent)"
    return page.evaluate(script, selector)


def boxes(page, selector):
    """(n, 4): left, top, right and bottom in the window."""
    script = """(selector) => [...document.querySelectorAll(selector)]
        .map((one) => one.getBoundingClientRect()).filter((box) => box.width)
        .map((box) => [box.left, box.top, box.right, box.bottom])"""
    return np.reshape(page.evaluate(script, selector), (-1, 4))


def click(page, selector, nth=0, along=0.5):
    """As a hand does it: whatever is on top at that point gets the click."""
    left, top, right, bottom = boxes(page, selector)[nth]
    page.mouse.click(left + along * (right - left), (top + bottom) / 2)


def touch(a, b):
    return bool((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) > 0.5).all())


def in_view(page, selector):
    ((left, top, right, bottom),), size = boxes(page, selector), page.viewport_size
    return min(left, top) >= 0 and right <= size["width"] and bottom <= size["height"]


def place(page):
    """The video, the frame's number by its caption, and that by its picture."""
    script = """() => [byId("title").textContent, byId("position").textContent,
        document.querySelector("#frame image").getAttribute("href")]"""
    title, position, url = page.evaluate(script)
    picture = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    assert round(np.mean(picture) / 3) == int(position.split()[1])
    return title, int(position.split()[1])


def listed(page):
    return texts(page, "#videos .id")
