"""IPython in this process, as a notebook's kernel has it."""

import sys
from functools import cache

from IPython.core.formatters import HTMLFormatter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


@cache
def ipython():
    main = sys.modules["__main__"]
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    sys.modules["__main__"] = main  # The shell replaces it, and other tests pickle.
    return shell


def html_of(thing):
    html = HTMLFormatter()(thing)
    assert html, f"{thing!r} has no display"
    return html
