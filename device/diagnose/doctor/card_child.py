"""The card, opened by the doctor itself when no daemon runs.

It is a child process, because PortAudio can hang or crash on a faulty card.
"""

import os
import time
from pathlib import Path

import msgspec

from device.audio import devices
from device.audio.aec.reference import EchoReference
from device.audio.alsa import FIRST_CALLBACK_S, AlsaCard
from device.audio.capture import Capture
from device.audio.card import Card, Ports
from device.audio.mixer import Mixer, gain_of
from device.diagnose.doctor.card_tests import CardTests, Document
from device.diagnose.doctor.cards import THINGS
from device.messages.errors import EarshotError
from device.settings.schema import Settings
from device.system.store.state import StateFile
from device.system.workers import protocol
from device.system.workers.threads import start_thread


def _is_muted(state_dir: Path) -> bool:
    """A mute outlives its daemon. If this user may not read the state, assume that it is on."""
    try:
        os.close(os.open(state_dir / "state.json", os.O_RDONLY))
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError:
        return True
    return bool(StateFile(state_dir).get("muted_by"))


def _pump(capture: Capture) -> None:
    while capture.pump():
        pass


class _Child:
    def __init__(self) -> None:
        self._tests: CardTests | None = None
        self._devices: Document = {}

    def _open(self, settings: Settings, state_dirs: list[Path]) -> CardTests:
        reference, card = EchoReference(), AlsaCard(settings.audio)
        capture, mixer = Capture(settings.audio, reference), Mixer(lambda _: None, reference)
        capture.muted = any(map(_is_muted, state_dirs))
        saved = StateFile(state_dirs[0]).get("volume")
        mixer.voice.gain = gain_of(saved if saved in range(101) else settings.audio.volume)
        for way in THINGS:
            try:
                self._devices[way] = {"detail": devices.check(settings.audio, way)}
            except EarshotError as error:
                self._devices[way] = {"cause": error.cause, "fix": error.fix}
                card.problem, card.problem_way = str(error), error.code
        found = card.problem == Card.problem
        if found and capture.muted:
            card.problem = None  # it is not opened while muted
        elif found:
            card.start(Ports(mixer.open, capture.put, mixer.render, lambda: None))
            start_thread("pump", _pump, capture)
            deadline = time.monotonic() + FIRST_CALLBACK_S + 2
            while card.problem == Card.problem and time.monotonic() < deadline:
                time.sleep(0.01)
            for way, stream in card.streams.items():  # together, they may take other formats than apart
                self._devices[way] = {"detail": f"{stream}, {stream.form.channels} ch"}
        return CardTests(settings, card, capture, mixer)

    def handle(self, head: Document, body: bytes) -> protocol.Message:
        try:
            if not self._tests:
                self._tests = self._open(msgspec.json.decode(body, type=Settings), [*map(Path, head["dirs"])])
            return self._tests.answer(head["what"], head) | {"devices": self._devices}, b""
        except EarshotError as error:
            return {"stopped": ["error", error.cause, error.fix]}, b""


if __name__ == "__main__":
    protocol.serve(_Child().handle)
    os._exit(0)  # the card's threads are inside a native library
