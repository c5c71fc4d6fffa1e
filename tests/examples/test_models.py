"""Properties of the models that a falling loss would not show."""

import pytest
import torch

from examples import lean, ovp, skill_concept, vgt, vret
from examples.all import TEXT_ENCODER
from examples.annotations import Row
from examples.options import Options, main, parser
from examples.samples import Batch
from support.stores import make_store
from vidgraph import collate
from vidgraph.store.errors import StoreError

SHARED = {"width": 16, "text_encoder": TEXT_ENCODER}


def video(frames, slots=3):
    return {
        "objects/features": torch.randn(frames, slots, 6),
        "objects/relative_boxes": torch.rand(frames, slots, 5),
        "objects/valid": (torch.arange(slots) < frames / 3).expand(frames, -1),
        "objects/labels": torch.randint(2, (frames, slots)),
        "graph/adjacency": torch.eye(slots).expand(frames, -1, -1),
        **{name: torch.randn(frames, 6) for name in [*ovp.STREAMS, lean.KEYFRAMES]},
    }


def vgt_output():
    return vgt.VGT(6, 6, 3, **SHARED).eval()


def ovp_output():
    model = ovp.OVP(12, ["a"], **SHARED).eval()

    def output(batch):
        rows, mask = ovp.video_rows(batch)
        state = model.decoder.start(model.encoder(rows, mask)[0], mask)
        for known in (1, 2):
            logits, state = model.decoder.step(torch.ones(len(rows), known, dtype=int), state)
        return logits

    return output


def skill_concept_output():
    return skill_concept.SkillConcept(6, ["yes", "no"], 2, **SHARED).eval().logits


def lean_output():
    model = lean.LEAN(6, **SHARED).eval()
    return lambda batch: model(model.text(batch.texts), model.visual_nodes(batch))[0].diagonal()


def vret_output():
    model, glove = vret.VRET(6, 4, ["a"], **SHARED).eval(), torch.randn(2, 4)
    return lambda b: model.decode(torch.ones(len(b.rows), 2, dtype=int), model.encode(b, glove))


@pytest.mark.parametrize(
    "make", [vgt_output, ovp_output, skill_concept_output, lean_output, vret_output]
)
@torch.no_grad()
def test_padding_changes_nothing(make):
    torch.manual_seed(0)
    output, videos = make(), [video(4), video(12)]
    rows = [Row("", text, (), tuple("abcde")) for text in ("why", "why is the longer one longer")]
    alone = output(Batch([0], rows[:1], collate(videos[:1])))
    padded = output(Batch([0, 1], rows, collate(videos)))
    torch.testing.assert_close(padded[:1], alone, atol=1e-5, rtol=1e-4)


def test_ovp_thins_a_long_video_from_end_to_end():
    videos = [dict.fromkeys(ovp.STREAMS, torch.arange(n)[:, None]) for n in (300, 2)]
    rows, mask = ovp.video_rows(Batch([], [], collate(videos)))
    assert [r[m, 0].tolist() for r, m in zip(rows, mask, strict=True)] == [
        [*range(0, 300, 2)],
        [0, 1],
    ]


def test_hyperedges_join_the_nodes_that_the_paper_names():
    words, visual = torch.tensor([[True, True, False]]), torch.ones(1, 5, dtype=bool)
    edges = ["".join(map(str, edge)) for edge in lean.incidence(words, visual)[0].int().tolist()]
    assert edges == ["11011111", "11000000", "00011110", "10011111", "01011111", "00000000"]


def test_a_constant_score_retrieves_nothing():
    right = torch.eye(20, dtype=bool)
    assert lean.recall(right.float(), right)["R@1"] == 100
    assert lean.recall(torch.ones(20, 20), right) == {
        "R@1": 0,
        "R@5": 0,
        "R@10": 0,
        "median rank": 20,
    }


def test_vqa_accuracy_is_the_official_table():
    marks = [skill_concept.vqa_accuracy("a", "a" * n + "b" * (10 - n)) for n in range(6)]
    assert marks == pytest.approx([0, 0.3, 0.6, 0.9, 1, 1])


def test_the_command_line_trains_once_and_never_overwrites(tmp_path, monkeypatch, capsys):
    videos = make_store(tmp_path / "store", videos=4)
    captions = tmp_path / "captions.csv"
    captions.write_text("video_id,sentence\n" + "".join(f"{v},about {v}\n" for v in videos))
    arguments = [
        tmp_path / "store",
        "--train",
        captions,
        "--test",
        captions,
        "-o",
        tmp_path / "out",
    ]
    arguments += ["--steps", 2, "--width", 16, "--text-encoder", TEXT_ENCODER]
    monkeypatch.setattr("sys.argv", ["lean", *map(str, arguments)])
    main(lean.run, parser(""))
    assert '"video-to-text R@5": 100.0' in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        main(lean.run, parser(""))
    assert "is not an empty folder" in capsys.readouterr().err

    make_store(tmp_path / "narrow", videos=4, width=8)
    with pytest.raises(StoreError, match=r"frame_size 16, but .* gives 8"):
        lean.run(Options(str(tmp_path / "narrow"), [], [captions], tmp_path, load=tmp_path / "out"))
