import pytest

from vidgraph.redaction import redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ftp://me:p@ss@host/a.mp4", "ftp://host/a.mp4"),
        ("https://ghp_token@host/a.mp4", "https://host/a.mp4"),
        ("https://h/a b.mp4?X-Amz-Expires=9&X-Amz-Signature=f0&v=2", "https://h/a b.mp4?v=2"),
        ("https://h/a.mp4?sv=2024&se=2027-01-01T00:00Z&sp=r&sig=a%2Fb", "https://h/a.mp4"),
        ("https://h/a.mp4?Expires=1&Signature=a~b&Key-Pair-Id=K", "https://h/a.mp4"),
        ("http://h/a.mp4?access_token=t: no such file", "http://h/a.mp4: no such file"),
        ("403, url='http://u:p@h/a?api_key=k&id=7'", "403, url='http://h/a?id=7'"),
        ("simplecache::s3://id:key@bucket/a.mp4", "simplecache::s3://bucket/a.mp4"),
    ],
)
def test_secrets_go_and_the_rest_stays(text, expected):
    assert redact(text) == expected == redact(expected)


@pytest.mark.parametrize(
    "text",
    [
        "/videos/who:me@home?key=1.mp4",
        "https://h:8080/watch?v=abc&author=me&e=2",
        "https://h/@me/a:b@c.mp4",
        "abfs://container@account/a.mp4",
        "s3://bucket/why?key=1.mp4",
    ],
)
def test_what_only_names_a_file_is_left_alone(text):
    assert redact(text) == text
