"""What `vidgraph extract` says before, during and after its work."""

import json
import time

from click.testing import CliRunner

from support.commands import NO_NETWORKS, write_clip, write_corpus
from support.shapes import shapes_detector
from vidgraph.jobs import progress
from vidgraph.jobs.cli import main
from vidgraph.jobs.outcome import Outcome, describe_outcome
from vidgraph.pipeline.execution.job import Report


def extract(*arguments, status=0):
    result = CliRunner().invoke(main, ["extract", *map(str, arguments)])
    assert result.exit_code == status, result.output
    return result


def test_a_run_opens_with_its_work_and_ends_with_its_result(tmp_path):
    arguments = write_corpus(tmp_path / "v", 2), "-o", tmp_path / "s", *NO_NETWORKS
    result = extract(*arguments)
    found, work, device = result.stderr.splitlines()[:3]
    assert found.startswith("Corpus: 2 videos") and device.startswith("Running on cpu")
    assert work == "Extracting 2 videos: frames, shots"
    ending = result.stdout.splitlines()
    assert ending[0] == f"2 extracted, 0 already done, 0 failed, in {tmp_path / 's'}"
    assert ending[1].startswith("Took ") and ending[2].startswith("Time: ")
    [line] = extract(*arguments).output.splitlines()
    assert line.startswith("Nothing to do: 0 extracted, 2 already done")
    outcome = json.loads(extract(*arguments, "--json").stdout)
    assert (outcome["extracted"], outcome["complete"], outcome["failures"]) == (0, 2, {})


def test_the_dry_run_names_the_videos_that_the_run_fails(tmp_path):
    write_clip(tmp_path / "a.mp4", 0)  # 12 frames of 96 x 64
    (tmp_path / "bad.mp4").write_text("<html>403</html>")
    boxes = {"fine": "1,1,5,5,9,9", "empty": "", "late": "13,1,5,5,9,9", "out": "1,1,500,5,9,9"}
    rows = ["id,path,end,boxes", "bad,bad.mp4", "gone,gone.mp4", "long,a.mp4,9", "short,a.mp4,0.2"]
    for name, text in boxes.items():
        (tmp_path / f"{name}.txt").write_text(text)
        rows.append(f"{name},a.mp4,,{name}.txt")
    (tmp_path / "m.csv").write_text("\n".join(rows))
    settings = shapes_detector() | {"frames.count": 1}
    arguments = [tmp_path / "m.csv", "-o", tmp_path / "s", "--only=objects", "--json"]
    arguments += [f"--set={key}={value}" for key, value in settings.items()]
    forecast = json.loads(extract(*arguments, "--dry-run").stdout)
    run = extract(*arguments, status=1)
    failures = json.loads(run.stdout)["failures"]
    assert failures.keys() == {"bad", "gone", "long", "empty", "late", "out"}
    foreseen = forecast["missing"] | forecast["failing"]
    assert foreseen.keys() == failures.keys()
    assert all(cause in failures[id] for id, cause in foreseen.items())
    assert "0 s to 9 s does not fit" in failures["long"]
    assert run.stderr.startswith("\n".join(forecast["understood"]))
    assert any(f" in {name}; loading " in run.stderr for name in ("float32", "bfloat16"))


def test_the_ending_stays_short_whatever_happened():
    failures = {f"\x1b[2J{n}": f"cause {'x' * (n % 50)}\nand more" for n in range(1000)}
    spent = {f"stage_{n}": 100.0 * n for n in range(60)}
    text = describe_outcome(Outcome(5, 1, failures, "cpu", 7300, spent), "my store")
    assert len(text.splitlines()) < 15 and "\x1b" not in text
    assert "Took 2 h 01 min on cpu: 24 min 20 s a video" in text
    assert "Time: stage_59 1 h 38 min," in text and "info 'my store' --failures" in text


def test_a_log_shows_progress_within_a_video_and_while_loading(monkeypatch, capsys):
    with progress.ticking("Loading", 0.01):
        while "Loading: " not in capsys.readouterr().err:
            time.sleep(0.01)
    clock = iter([0, 1, 20])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    shown = progress.Progress(2)
    shown.update(Report(progress={"film": 0.1}))
    shown.update(Report(progress={"film": 0.5}))
    assert capsys.readouterr().err.endswith("0/2 videos, 1 min 00 s left, 50% of film\n")
