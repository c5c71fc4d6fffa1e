import pytest

from vidgraph.manifests.boxes import read_boxes
from vidgraph.manifests.errors import ManifestError


@pytest.mark.parametrize(
    "text",
    [
        "1,-1,10,20,5.5,8,0.5,-1,-1,-1\n3,7,0,0,4,4,-1,-1,-1,-1\n3,8,0,0,9,9,0,-1,-1,-1\n",
        "\ufeffFrame;Id;X;Y;W;H;Score\r\n1;-1;10;20;5,5;8;0,5\r\n\r\n3;7;0;0;4;4\r\n",
        "3 7 0 0 4 4 1\n1.0\t-1\t10\t20\t5.5\t8\t0.5\n",
    ],
)
def test_boxes_become_xyxy_by_frame_from_zero(tmp_path, text):
    (tmp_path / "det.txt").write_text(text)
    boxes = {frame: rows.tolist() for frame, rows in read_boxes(tmp_path / "det.txt").items()}
    assert boxes == {0: [[10, 20, 15.5, 28, 0.5]], 2: [[0, 0, 4, 4, 1]]}


@pytest.mark.parametrize(
    ("line", "cause"),
    [("0,1,0,0,4,4", "from 1"), ("1,1,0,0,4", "expected"), ("1,1,nan,0,4,4", "expected")],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    (tmp_path / "det.txt").write_text(f"1,1,0,0,4,4\n{line}\n")
    with pytest.raises(ManifestError, match=f"det.txt, line 2: .*{cause}"):
        read_boxes(tmp_path / "det.txt")
