"""Ids as file names and as the integers that some loaders insist on."""

import re
from collections.abc import Sequence
from hashlib import blake2b

_PLAIN_PART = re.compile(r'[^.\x00-\x1f\\"\ud800-\udfff][^\x00-\x1f\\"\ud800-\udfff]*')
_NUMBERED = re.compile(r"(?:.*[_/]|vid(?:eo)?)?([0-9]{1,18})")
_LONGEST = 200  # bytes, which leaves room for an extension


def file_name(id: str) -> str:
    """The id itself if it is a plain relative path; otherwise a safe name that ends in its hash."""
    data = id.encode(errors="surrogatepass")
    if len(data) <= _LONGEST and all(map(_PLAIN_PART.fullmatch, id.split("/"))):
        return id
    readable = re.sub(r"[^A-Za-z0-9-]", "_", id[:80])
    return f"{readable}-{blake2b(data, digest_size=8).hexdigest()}"


def own_numbers(ids: Sequence[str]) -> dict[str, int] | None:
    """The number that ends each id, as in `COCO_val2014_000000000042`, if all have their own."""
    numbers = {id: int(match[1]) for id in ids if (match := _NUMBERED.fullmatch(id))}
    return numbers if len(set(numbers.values())) == len(ids) else None


def numbers(ids: Sequence[str]) -> dict[str, int]:
    """A different integer for each id. An id that is an integer is never given to another."""
    if own := own_numbers(ids):
        return own
    kept = {id: int(id) for id in ids if re.fullmatch("0|[1-9][0-9]{0,17}", id)}
    others = (id for id in ids if id not in kept)
    return kept | {id: n for n, id in enumerate(others, max(kept.values(), default=-1) + 1)}
