import json

import pytest

from examples.annotations import (
    AnnotationError,
    Row,
    read_activitynet,
    read_msrvtt,
    read_nextqa,
    read_vatex,
    read_vqa,
)

NEXTQA = "video,frame_count,width,height,question,answer,qid,type,a0,a1,a2,a3,a4\n"


def save(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return [path]


def test_nextqa_keeps_ids_as_text_and_names_the_right_choice(tmp_path):
    files = save(tmp_path / "val.csv", NEXTQA + '0042,9,64,48,"why, then",2,1,CW,a,b,c,d,e\n')
    assert read_nextqa(files) == [Row("0042", "why, then", ("c",), tuple("abcde"))]


@pytest.mark.parametrize(
    "content",
    [
        "video_id,sentence\nvideo1,a café\n",
        "\ufeffvideo_id;sentence\r\nvideo1;a café\r\n;\r\n",
        "video_id\tsentence\nvideo1\t a café \n\n",
        "Test split\n\nVideo ID,Sentence\nvideo1,a café\n",
    ],
)
def test_msrvtt_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read_msrvtt(save(tmp_path / "test.csv", content)) == [Row("video1", "a café")]


def test_msrvtt_reads_the_training_json(tmp_path):
    content = {"videos": [], "sentences": [{"video_id": "video0", "caption": "a car"}]}
    assert read_msrvtt(save(tmp_path / "info.json", content)) == [Row("video0", "a car")]


def test_a_paragraph_is_in_order_of_time(tmp_path):
    content = {"v_a": {"timestamps": [[5, 9], [0, 6]], "sentences": [" Later.", "First."]}}
    assert read_activitynet(save(tmp_path / "a.json", content)) == [Row("v_a", "First. Later.")]


def test_vqa_joins_its_two_files_and_keeps_unanswered_questions(tmp_path):
    questions = [{"image_id": 9, "question": f"q{n}", "question_id": n} for n in (1, 2)]
    answers = [{"question_id": 2, "answers": [{"answer": "yes"}, {"answer": "no"}]}]
    files = save(tmp_path / "a.json", {"annotations": answers})
    files += save(tmp_path / "q.json", {"questions": questions})
    assert read_vqa(files) == [Row("9", "q1"), Row("9", "q2", ("yes", "no"))]


def test_vatex_pairs_only_the_last_five_captions(tmp_path):
    content = [{"videoID": "v", "enCap": list("abcdefghij"), "chCap": list("ABCDEFGHIJ")}]
    rows = read_vatex(save(tmp_path / "v.json", content))
    assert rows == [Row("v", letter, (letter.upper(),)) for letter in "fghij"]


@pytest.mark.parametrize(
    ("read", "content", "cause"),
    [
        (read_nextqa, "video,question\nv,s\n", "no field 'a0'"),
        (read_nextqa, "video_id,sentence\nv,s\n", "no field 'a0'"),
        (read_nextqa, NEXTQA + "1,9,64,48,why,2,1,CW,a,b,c\n", "line 2 has no a3"),
        (read_nextqa, NEXTQA + "1,9,64,48,why,5,1,CW,a,b,c,d,e\n", "'5' is not one of 0 to 4"),
        (read_msrvtt, "video_id,sentence\nv,unquoted, comma\n", "line 2"),
        (read_activitynet, '{"v": {"timestamps"', "cannot be read as ActivityNet"),
        (read_vqa, {"images": []}, "no field 'questions'"),
        (read_vatex, [{"videoID": "v", "enCap": "one", "chCap": "一二三"}], "must be lists"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, read, content, cause):
    with pytest.raises(AnnotationError, match=f"bad.txt.*{cause}"):
        read(save(tmp_path / "bad.txt", content))
