import io
from types import SimpleNamespace

import pytest

from device.cli.main import main
from tests.api.test_control_socket import serving


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_piped_file_is_read_as_its_editor_saved_it(tmp_path, monkeypatch, encoding):
    said, text = [], "Lunch is ready. 开饭了。"
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=io.BytesIO(text.encode(encoding))))
    with serving(tmp_path, say=lambda args: said.append(args["text"]) or {"playing": True}):
        assert main(["say", "-", "--config=/dev/null", f"--set=device.state_dir={tmp_path}"]) == 0
    assert said == [text]
