import pytest

from undermark import UndermarkError
from undermark.files import read_document, staged, write_document


def test_an_interrupted_output_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "out") as partial:
        partial.mkdir()
        (partial / "half").write_text("x")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_document_is_private_and_never_overwritten(tmp_path):
    path = tmp_path / "key"
    write_document(path, "key", 1, {"a": 1})
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(UndermarkError, match="already exists"):
        write_document(path, "key", 1, {"a": 2})
    assert read_document(path, "key", 1) == {"a": 1}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged key"),
        (b"[" * 100_000, "damaged key"),
        (b"[1]", "not an undermark key file"),
        (b'{"format": "undermark-record"}', "it is 'undermark-record'"),
        (b'{"format": "undermark-key", "version": 2}', "upgrade undermark"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
    ],
    ids=range(6),
)
def test_a_wrong_document_is_named(tmp_path, content, message):
    (tmp_path / "key").write_bytes(content)
    with pytest.raises(UndermarkError, match=message):
        read_document(tmp_path / "key", "key", 1)
