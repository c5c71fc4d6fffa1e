"""What MSR-VTT's twenty human captions a clip say of things that a describer would not miss."""

import json
import random
import re
from collections import Counter, defaultdict
from pathlib import Path

SALIENT = 5  # captions that name a thing
WORDS = {
    "airplane": "(air|aero)?plane|aircraft|jet|airliner",
    "bear": "bear|panda",
    "bicycle": "bicycle|bike|cycle|cyclist|cycling|biker|biking|bmx",
    "bird": "bird|parrot|duck|chicken|hen|eagle|owl|penguin|pigeon|goose|geese|swan|rooster"
    "|cockatoo",
    "boat": "boat|ship|yacht|kayak|canoe|raft|sailboat",
    "cake": "cake|cupcake",
    "cat": "cat|kitten|kitty|kitties",
    "cow": "cow|cattle|bull|calf",
    "dog": "dog|puppy|puppies|pup",
    "horse": "horse|pony|ponies|horseback",
    "motorcycle": "motorcycle|motorbike|bike|scooter|motorcyclist|biker|moped|motocross",
    "sheep": "sheep|lamb|goat",
    "skateboard": "skateboard|skateboarder|skateboarding|skater|skating|skate",
    "skis": "ski|skier|skiing",
    "surfboard": "surfboard|surf|surfer|surfing",
    "tennis racket": "tennis|racket|racquet|badminton",
    "train": "train|locomotive|subway|tram",
    **{name: name for name in ("bus", "elephant", "frisbee", "giraffe", "kite", "pizza", "zebra")},
}
# These may mean something else, so they make nothing salient.
AMBIGUOUS = r"\b(chicken|bike|biker|biking|goat|lamb|skating|skater|skate|badminton)s?\b"


def mentions(folder: Path, ignored: str = "^$") -> dict[str, Counter[str]]:
    """For each clip, how many of its captions name each thing."""
    patterns = {name: re.compile(rf"\b({words})(e?s)?\b") for name, words in WORDS.items()}
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for row in json.loads((folder / "test_videodatainfo.json").read_text())["sentences"]:
        caption = re.sub(ignored, "", row["caption"].lower())
        found[row["video_id"]].update(name for name, p in patterns.items() if p.search(caption))
    return found


def held_out(folder: Path, named: dict[str, Counter[str]]) -> list[Path]:
    """Odd-numbered clips: two at random, then one with a salient thing, and so on.

    Only one clip in ten has a salient thing, which is too few to measure by.
    """
    clips = [path for path in sorted((folder / "videos").iterdir()) if int(path.stem[5:]) % 2]
    random.Random(0).shuffle(clips)
    salient = [path for path in clips[110:] if max(named[path.stem].values(), default=0) >= SALIENT]
    return [path for i in range(55) for path in (*clips[2 * i : 2 * i + 2], *salient[i : i + 1])]
