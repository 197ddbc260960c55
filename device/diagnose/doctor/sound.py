import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from device.diagnose.doctor import cards
from device.diagnose.doctor.card_tests import LISTEN, LONGEST_LISTEN_S, Document
from device.diagnose.doctor.checks import Check, Fail, Probe, Skip, Warn, attempt, once
from device.diagnose.doctor.loopback import LOOPBACK
from device.diagnose.doctor.recording import Channel, check_signal, muted
from device.diagnose.machine import Machine
from device.locales import get_locale
from device.settings.schema import Settings
from device.system.workers.threads import in_background

Ask = Callable[[str, Document], Document]  # reaches `CardTests.answer`
RECOGNISER_S = 3.0  # of the time left, this much is reserved for recognition
LOOPBACK_S = 5.0


class SoundChecks:
    """Checks the microphone and the speaker, through the process that has the card open."""

    def __init__(self, settings: Settings, machine: Machine, ask: Ask) -> None:
        self._settings, self._machine, self._ask = settings, machine, ask
        self._look = once(partial(self._answer, "look", {}))

    def probes(self) -> dict[str, Probe]:
        audio = self._settings.audio
        return {
            "microphone": partial(self._device, "input"),
            "speaker": partial(self._device, "output"),
            "mute": self._mute,
            "mixer": partial(cards.mixer, self._machine, audio),
            "sound_server": partial(cards.sound_server, self._machine, audio),
        }

    def _answer(self, what: str, args: Document) -> Document:
        answer = self._ask(what, args)
        if "stopped" in answer:
            raise Fail(*answer["stopped"])
        return answer

    def _device(self, way: cards.Way) -> str:
        look, other = self._look(), "output" if way == "input" else "input"
        own, problem = look.get("devices", {}).get(way, {}), look["problem"]
        detail = own.get("detail", "in use by the running daemon")
        if "cause" in own or (problem and look.get("problem_way") != other):
            wanted, user = getattr(self._settings.audio, way), cards.CardUser(**look["user"])
            fix = f"{own.get('fix', '')} `sudo earshot setup` lists and tries the devices.".strip()
            deeper = None if "detail" in own else cards.explain(self._machine, way, wanted, user)
            raise deeper or Fail("no_device", own.get("cause", problem), fix)
        if problem and not own:
            raise Skip("not opened while the other half of the card fails")
        if way == "output" and look["silent"]:
            raise Warn("volume_zero", "Earshot's volume is 0.", "Run `earshot volume 60`.")
        if way == "output" or not look["channels"]:
            return str(detail)
        return f"{detail}, {check_signal([Channel(**one) for one in look['channels']], look['channel'])}"

    def _mute(self) -> str:
        try:
            look = self._look()
        except Fail:
            raise Skip("not known while the card fails") from None
        if look["muted"]:
            raise Warn("muted", "The microphone is muted, so its sound was not checked.", muted().fix)
        return "the microphone is on"

    def loopback(self, tell: Callable[[str], None], deadline: float) -> list[Check]:
        def begin(_: Document) -> Document:
            if deadline - time.monotonic() < LOOPBACK_S:
                raise Skip("no time is left: run `earshot doctor --loopback` alone")
            tell("Keep quiet: a hiss will play for 3 s.")
            return {}

        return self._test("loopback", LOOPBACK, begin, deadline)

    def listen(self, tell: Callable[[str], None], deadline: float) -> list[Check]:
        def begin(look: Document) -> Document:
            word = Path(look["wake_word"]).stem.replace("_", " ")
            question = get_locale(self._settings.device.language).say("sample_question").lower()
            phrase = ", ".join(filter(None, (word, question)))
            seconds = max(1.0, min(LONGEST_LISTEN_S, deadline - time.monotonic() - RECOGNISER_S))
            tell(f'Speak now, within {seconds:.0f} s: "{phrase}"')
            return {"seconds": seconds}

        return self._test("listen", LISTEN, begin, deadline)

    def _test(
        self, what: str, names: tuple[str, ...], begin: Callable[[Document], Document], deadline: float
    ) -> list[Check]:
        """A check for each stage, skipped after the first failure; or one, if no stage is to blame."""
        results: list[Check] = []

        def work() -> str:
            if (look := self._look())["muted"]:
                raise muted()
            if look["problem"]:
                raise Fail("no_device", "The sound card is not working.", "Fix what failed above.")
            results.extend(Check(**one) for one in self._answer(what, begin(look))["checks"])
            return ""

        try:
            outcome = in_background(partial(attempt, what, work)).result(deadline - time.monotonic())
        except TimeoutError:
            fix = "Run `earshot doctor`, which tests the card and the recogniser separately."
            outcome = Check(what, "fail", "The test did not end in time.", fix, "timeout")
        if outcome.status != "ok" and (what == "loopback" or outcome.code == "muted"):
            return _rest_skipped([replace(outcome, name=names[0])], names)
        if outcome.code in ("no_device", "stalled"):
            return _rest_skipped([Check(names[0], "ok", "not muted"), replace(outcome, name=names[1])], names)
        return _rest_skipped(results, names) if outcome.status == "ok" else [outcome]


def _rest_skipped(results: list[Check], names: tuple[str, ...]) -> list[Check]:
    return results + [Check(name, "skip", "not reached") for name in names[len(results) :]]
