"""monitor, turns and replay on the real daemon in the virtual room."""

import json
import os
import subprocess

import pytest

from device.actions.base import Source
from device.runtime.simulation import Simulation
from device.system.control import request
from tests.support.daemon import EARSHOT, Daemon, flags, through
from tests.support.room import until
from tools.emulators import Reply


def listed(speaker, count):
    def turns():
        every = request(speaker.state_dir, "turns", {"count": 99}, 60)["turns"]
        return [turn for turn in every if turn["stages_ms"]]

    speaker.wait(lambda: len(turns()) == count)
    return turns()


def test_a_slow_model_is_seen_named_replayed_and_erased(daemon, plainly, cloud, tmp_path):
    cloud.chat.respond = lambda body: Reply("Paris.", first_token_s=3)
    speaker = daemon(through(cloud) | {"privacy.trace_words": True, "privacy.trace_audio": True})
    watched, argv = tmp_path / "watched", [*EARSHOT, "monitor", "--json", *flags(speaker.settings)]
    with watched.open("w") as out, subprocess.Popen([*argv, "--config=/dev/null"], stdout=out) as monitor:
        try:
            speaker.wait(watched.read_text)
            speaker.ask(plainly("Tell me about the capital of France."))
            speaker.wait(lambda: '"answered"' in watched.read_text())
        finally:
            monitor.terminate()
    seen = [json.loads(line) for line in watched.read_text().splitlines()]
    states = [one["state"] for one in seen if one["what"] == "state"]
    assert states[:4] == ["idle", "listening", "thinking", "speaking"]
    assert any("France" in one["text"] for one in seen if one["what"] == "heard")
    levels = [one for one in seen if one["what"] == "levels" and one["channels"]]
    assert any(one["speech"] > 0.9 and -40 < one["channels"][0]["rms_db"] < -6 for one in levels)
    assert any(one["buffered_ms"] for one in levels)

    (turn,) = listed(speaker, 1)
    assert (turn["slowest"], turn["reply"], turn["audio"]) == ("model", "Paris.", True)
    assert turn["providers"] == {"asr": "deepgram", "llm": "openai", "tts": "openai"}
    assert json.loads(speaker.cli("replay", turn["id"], "--json").stdout)["same"]

    assert speaker.cli("memory", "erase").returncode == 0
    assert os.listdir(speaker.state_dir / "traces") == []


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_it_answers_and_lists_turns_on_a_bad_disk(room, plainly, tmp_path, defaults, fault):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    state = tmp_path / "state"
    (state / "traces").mkdir(parents=True)
    mount = {
        "full": 'mount -t tmpfs -o size=64k none "$0" && { cat /dev/zero >"$0/filler" || true; }',
        "read-only": 'mount -t tmpfs -o ro none "$0"',
    }[fault]
    speaker = Daemon(room, state)
    run = [*EARSHOT, "run", "--config=/dev/null", *flags(speaker.settings)]
    room.start(["unshare", "-rm", "sh", "-c", f'{mount} && exec "$@"', f"{state}/traces", *run], r"\bready\b")
    for _ in range(2):
        assert speaker.ask(plainly("What's the volume?"))["outcome"] == "answered"
    assert len(listed(speaker, 2)) == 2 and speaker.log.count("Cannot save traces") == 1
    assert "cannot be saved" in speaker.cli("turns").stdout and speaker.cli("replay").returncode == 0


def test_the_hooks_are_in_only_while_someone_watches(defaults, monkeypatch):
    speaker = Simulation(defaults).speaker
    components = speaker._components

    def hooks():
        return [speaker._monitor.active, components.capture.on_block, components.hearing.on_frame]

    assert not any(hooks())
    monkeypatch.setattr("device.runtime.monitor.LEASE_S", 0)
    speaker.perform("watch", {"cursor": "rubbish"}, Source.SOCKET)
    assert all(hooks())
    try:
        speaker.start(hear=False)
        assert until(lambda: not any(hooks()), 60)
    finally:
        speaker.close()
