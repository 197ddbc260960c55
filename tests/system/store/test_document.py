import errno
from pathlib import Path
from typing import Literal

import msgspec

from device.system.store.document import Document


class Notes(msgspec.Struct):
    version: Literal[1] = 1
    lines: list[str] = []


def test_a_file_that_could_not_be_read_for_a_moment_is_not_written_over(tmp_path, monkeypatch):
    def short_of_files(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    with Document(tmp_path / "notes", Notes).editing() as notes:
        notes.lines.append("kept")
    document = Document(tmp_path / "notes", Notes)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", short_of_files)
        with document.editing() as notes:
            notes.lines.append("new")
    assert not document.saved
    with document.editing() as notes:
        assert "kept" in notes.lines
    assert document.saved
