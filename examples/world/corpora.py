"""Three corpora, with annotations that can only be got right by looking.

Each function writes videos or images to `media`, and annotation files to `folder`, named for the
split. Whatever a question asks or a translation adds is drawn at random for each video.
"""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .clips import write_video
from .scenes import FPS, MOVES, Actor, crowd, film, story
from .shapes import COLOURS, KINDS, SIZE, draw, scatter

CLIP_FRAMES = 32
SCENE_FRAMES = 16
ENCODING = {"preset": "ultrafast", "crf": "18"}
CHINESE = {
    **dict(zip(KINDS, ["圆形", "方块", "三角形"], strict=True)),
    **dict(zip(COLOURS, ["红色", "绿色", "蓝色", "黄色", "紫色", "白色"], strict=True)),
    **dict(zip(MOVES, ["向左移动", "向右移动", "向上移动", "向下移动", "静止不动"], strict=True)),
}


def clips(folder: Path, media: Path, split: str, numbers: range) -> None:
    """Moving shapes, with questions as NExT-QA has them and translations as VATEX does."""
    questions, translations = [], []
    for number in numbers:
        rng = np.random.default_rng([0, number])
        actors = crowd(rng)
        write_video(media / f"{number}.mp4", film([actors], CLIP_FRAMES, rng), FPS, **ENCODING)
        about = {"video": number, "frame_count": CLIP_FRAMES, "width": SIZE, "height": SIZE}
        for qid, (kind, question, right, pool) in enumerate(_choices(actors)):
            wrong = rng.permutation([choice for choice in pool if choice != right])[:4]
            choices = rng.permutation([right, *wrong]).tolist()
            asked = {"question": question, "answer": choices.index(right), "qid": qid, "type": kind}
            questions.append(about | asked | {f"a{i}": text for i, text in enumerate(choices)})
        # The English names a shape's kind or its colour. The Chinese must name both.
        english = [
            f"The {rng.choice([a.kind, a.colour + ' shape'])} moves {a.move}." for a in actors
        ]
        chinese = [f"{CHINESE[a.colour]}的{CHINESE[a.kind]}{CHINESE[a.move]}。" for a in actors]
        translations.append({"videoID": str(number), "enCap": english, "chCap": chinese})
    _write_csv(folder / f"nextqa_{split}.csv", questions)
    _write_json(folder / f"vatex_{split}.json", translations)


def _choices(actors: list[Actor]) -> Iterator[tuple[str, str, str, list[str]]]:
    for actor in actors:
        yield "colour", f"what colour is the {actor.kind}", actor.colour, list(COLOURS)
        yield "motion", f"where does the {actor.kind} move", actor.move, list(MOVES)


def stories(folder: Path, media: Path, split: str, numbers: range) -> None:
    """Three scenes, with paragraphs as ActivityNet has them and captions as MSR-VTT does."""
    paragraphs, captions = {}, []
    seconds = SCENE_FRAMES / FPS
    for number in numbers:
        rng = np.random.default_rng([1, number])
        actors, video = story(rng), f"video{number}"
        write_video(
            media / f"{video}.mp4", film([[a] for a in actors], SCENE_FRAMES, rng), FPS, **ENCODING
        )
        a, b, c = (f"{actor.colour} {actor.kind}" for actor in actors)
        paragraphs[video] = {
            "duration": 3 * seconds,
            "timestamps": [[scene * seconds, (scene + 1) * seconds] for scene in range(3)],
            "sentences": [f"A {a} appears.", f" Then a {b}.", f" Last a {c}."],
        }
        keys = {"key": f"ret{number}", "vid_key": f"msr{number}", "video_id": video}
        captions.append(keys | {"sentence": f"a {a} a {b} and a {c}"})
    _write_json(folder / f"activitynet_{split}.json", paragraphs)
    _write_csv(folder / f"msrvtt_{split}.csv", captions)


def stills(folder: Path, media: Path, split: str, numbers: range) -> None:
    """Images with VQA v2's two files. The skills are counting, colour and presence."""
    names = {colour: name for name, colour in COLOURS.items()}
    questions, annotations = [], []
    for number in numbers:
        rng = np.random.default_rng([2, number])
        shapes = scatter(rng)
        Image.fromarray(draw(shapes, rng)[0]).save(media / f"SHAPES_{number:012}.jpg", quality=95)
        asked = []
        for kind in KINDS:
            colours = [names[shape.colour] for shape in shapes if shape.kind == kind]
            asked.append((f"How many {kind}s are there?", str(len(colours))))
            if len(colours) == 1:
                asked.append((f"What colour is the {kind}?", colours[0]))
        kind = str(rng.choice(KINDS))
        asked.append((f"Is there a {kind}?", "yes" if kind in {s.kind for s in shapes} else "no"))
        for place, (question, answer) in enumerate(asked):
            keys = {"image_id": number, "question_id": 1000 * number + place}
            questions.append(keys | {"question": question})
            answers = [{"answer": answer, "answer_id": person + 1} for person in range(10)]
            annotations.append(keys | {"multiple_choice_answer": answer, "answers": answers})
    _write_json(folder / f"vqa_{split}_questions.json", {"questions": questions})
    _write_json(folder / f"vqa_{split}_annotations.json", {"annotations": annotations})


def _write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
