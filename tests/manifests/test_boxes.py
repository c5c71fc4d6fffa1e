import numpy as np
import pytest

from vidgraph.manifests.boxes import check_boxes, read_boxes
from vidgraph.manifests.errors import ManifestError


@pytest.mark.parametrize(
    "text",
    [
        "1,-1,10,20,5.5,8,0.5,-1,-1,-1\n3,7,0,0,4,4,-1,-1,-1,-1\n3,8,0,0,9,9,0,-1,-1,-1\n",
        "\ufeffFrame;Id;X;Y;W;H;Score\r\n1;-1;10;20;5,5;8;0,5\r\n\r\n3;7;0;0;4;4\r\n",
        '"1","-1","10","20","5,5","8","0,5"\n3,7,0,0,4,4,1\n',
        "Boxes\nscore,w,h,x,y,frame\n0.5,5.5,8,10,20,1\n1,4,4,0,0,3\n",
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


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no box"),
        ("frame,id,x,y,w,h\n", "line 1: expected|holds no box"),
        ("1,1,0,0,4,4,0\n", "holds no box"),
        ("1,1,0.1,0.2,0.5,0.5\n2,1,0,0,1,1\n", "give pixels, not fractions"),
        ('1,1,"1,200.25",0,4,4\n', "line 1: expected"),
        ('1,1,"1,200",0,4,4\n', "line 1: a comma could mark thousands"),
        ("1;1;1.200,25;0;4;4\n", "line 1: expected"),
        ("1,1,9,0,4,4,1\n2,1,1,200.25,0,4,4,1\n", "line 2: not as many cells"),
        ("frame,id,x1,y1,x2,y2\n1,1,5,5,9,9\n", "line 1: expected frame, id, left, top, width"),
        ("1,1,1e39,0,4,4\n", "line 1: expected"),
        ("1,1,0,0,4,4\n101,1,0,0,4,4\n", "a box in frame 101, of a video of 100"),
        ("90,1,0,0,4,4\n" * 9 + "90,1,500,0,4,4\n", "1 of its 10 boxes lie outside .* 64 x 48"),
        ("90,1,40,30,60,40\n", "outside the frame"),
        ("1,1,0,0,4,4\n", "end before frame 81, where the segment begins"),
    ],
)
def test_boxes_that_cannot_be_the_video_s_are_refused(tmp_path, text, cause):
    (path := tmp_path / "det.txt").write_text(text)
    with pytest.raises(ManifestError, match=f"det.txt.*(?:{cause})"):
        check_boxes(str(path), read_boxes(path), (64, 48), np.arange(80, 100), 100)


def test_a_box_may_follow_its_object_out_of_the_frame(tmp_path):
    (path := tmp_path / "gt.txt").write_text("".join(f"{n},1,{n * 9},0,9,9\n" for n in range(1, 8)))
    check_boxes(str(path), read_boxes(path), (64, 48), np.arange(7), 7)
