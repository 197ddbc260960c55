"""A reload hands new settings to the components, and changes no settings object in place."""

from contextlib import closing
from pathlib import Path

import msgspec

from device.audio.virtual import VirtualCard
from device.runtime.speaker import Speaker, SpeakerHost
from device.settings.load import load
from tests.support.room import until

LIVE = {
    "audio.volume": 33,
    "vad.enter": 0.77,
    "timers.snooze_s": 77,
    "help.repeat_s": 77,
    "listen.follow_up_s": 7,
    "device.name": "Den",
}


class Host(SpeakerHost):
    def __init__(self, state_dir):
        self.values, self.changed = {"device.state_dir": state_dir}, []

    def load_settings(self, pushed):
        return load(Path("/dev/null"), [f"{key}={value}" for key, value in self.values.items()])

    def on_settings(self, changed):
        self.changed += changed


def test_live_settings_reach_their_components_and_the_rest_wait(tmp_path, defaults):
    host = Host(tmp_path)
    with closing(Speaker(host.load_settings(None), VirtualCard(), host)) as speaker:
        speaker.start(hear=False)
        old, as_it_was = speaker.settings, msgspec.json.encode(speaker.settings)
        host.values |= LIVE | {"audio.block_ms": 40}
        speaker.reloader.apply(speaker.reloader.prepare(proven=True), "settings")

        assert msgspec.json.encode(old) == as_it_was and sorted(host.changed) == sorted(LIVE)
        assert speaker.settings.audio.block_ms == old.audio.block_ms and speaker.reloader.restart
        assert (speaker.volume, speaker.health()["name"]) == (33, "Den")
        assert speaker.monitor("")["speech_from"] == speaker._components.detector._settings.enter == 0.77
        household = speaker._components.household
        assert household.timers.settings.snooze_s == household.help._settings.help.repeat_s == 77
        assert until(lambda: speaker._pipeline._core._policy.follow_up_s == 7, 30)
