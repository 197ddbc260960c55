import pytest

from device.system.store.state import MUTED_BY, StateFile


@pytest.mark.parametrize("by", ["button", None])
@pytest.mark.parametrize(
    "content", [None, b"", b"\0" * 40, b"[1]", b"\xff{", b'{"version": 1, "mXted_by": 1}']
)
def test_the_mute_outlives_any_damage_to_the_file(tmp_path, content, by):
    state, path = StateFile(tmp_path), tmp_path / "state.json"
    assert state.set_mute("mqtt") and state.set_mute(by)
    path.unlink() if content is None else path.write_bytes(content)
    assert StateFile(tmp_path).get(MUTED_BY) == by
    StateFile(tmp_path).set("volume", 5)
    assert StateFile(tmp_path).get(MUTED_BY) == by and not StateFile(tmp_path).damaged


def test_a_speaker_that_was_never_muted_writes_nothing(tmp_path):
    assert StateFile(tmp_path).set_mute(None) and not list(tmp_path.iterdir())
