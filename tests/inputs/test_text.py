import os

import pytest

from caseback import CasebackError, FallbackWarning
from caseback.inputs import text as reading
from caseback.inputs.text import DEFAULT_TEXT, MOST_BYTES, pieces, private_copy, text_digest, windows

TEXT = "The café opens at nine.\nIt shuts at five.\n"


def characters(text):
    return [ord(character) for character in text]


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\ufeff" + TEXT,
        TEXT.replace("é", "e\u0301"),
        TEXT.replace(" ", "\xa0"),
        TEXT.replace("\n", " \t\n"),
        TEXT.rstrip(),
        TEXT + "\n  \n\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path, saved):
    (tmp_path / "clean").write_bytes(TEXT.encode())
    (tmp_path / "saved").write_bytes(saved.encode())
    assert "".join(pieces(tmp_path / "saved")) == TEXT
    assert text_digest(tmp_path / "saved") == text_digest(tmp_path / "clean")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_with_a_warning(tmp_path, encoding):
    text = "Plain words come first.\n" * 5000 + TEXT
    (tmp_path / "saved").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    with pytest.warns(FallbackWarning, match="saved is not UTF-8"), private_copy(tmp_path / "saved") as copy:
        assert "".join(pieces(tmp_path / "saved")) == "".join(pieces(copy)) == text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["123,×\n", "{} is,\tx=1;ЖSão\n", "x=1;ÃÂ\n", "# coding: cp1252\né\n"])
def test_utf8_is_never_taken_for_another_encoding(tmp_path, text):
    for encoding in ("utf-8", "utf-8-sig"):
        (tmp_path / "saved").write_text(text, encoding=encoding)
        assert "".join(pieces(tmp_path / "saved")) == text


def test_a_large_text_must_be_utf8(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_MOST_OTHER_MEGABYTES", 0)
    (tmp_path / "saved").write_text(TEXT, encoding="utf-8-sig")
    assert "".join(pieces(tmp_path / "saved")) == TEXT
    (tmp_path / "saved").write_text(TEXT, encoding="cp1252")
    with pytest.raises(CasebackError, match="too large to convert"):
        text_digest(tmp_path / "saved")


@pytest.mark.parametrize("unit", ["word ", "字", "a\nb"])
def test_windows_lose_nothing_between_pieces(tmp_path, unit):
    text = unit * 70_001
    (tmp_path / "long").write_text(text, encoding="utf-8")
    assert max(map(len, pieces(tmp_path / "long"))) < 70_000
    found = list(windows(tmp_path / "long", characters, 101, start=(0,)))
    assert {(prompt.ids[0], len(prompt.ids)) for prompt in found} == {(0, 101)}
    assert [token for prompt in found for token in prompt.ids[1:]] == characters(text[: -len(unit)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Кафе открывается в девять.".encode("cp1251"), "not UTF-8"),
        ("plain words".encode("utf-16-le"), "not UTF-8"),
        (b" \n", "holds no text"),
        (b"short", "has 6 tokens, and one window needs 64"),
    ],
)
def test_what_is_not_enough_text_is_refused(tmp_path, content, message):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(CasebackError, match=message):
        text_digest(tmp_path / "text")
        next(windows(tmp_path / "text", characters, 64))


def test_what_cannot_be_read_is_refused_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", MOST_BYTES + 1)
    for name, message in {
        "pipe": "regular file",
        ".": "regular file",
        "huge": "limit",
        "no": "Cannot",
    }.items():
        with pytest.raises(CasebackError, match=message):
            text_digest(tmp_path / name)


@pytest.mark.parametrize("name", ["gpt2", "smollm2"])
def test_the_default_text_is_long_enough_and_does_not_repeat(request, name):
    encode = request.getfixturevalue(name).tokens.encode
    ids = [token for piece in pieces(DEFAULT_TEXT) for token in encode(piece)]
    assert tuple(ids) == encode(DEFAULT_TEXT.read_text(encoding="utf-8"))
    assert len({tuple(ids[first : first + 8]) for first in range(len(ids) - 8)}) > 33_000
