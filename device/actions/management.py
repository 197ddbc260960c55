"""The actions that manage the speaker itself. They return data, and speech and the LLM have none of them."""

from collections.abc import Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Protocol

from msgspec import Meta, structs

from device.actions.base import Arguments, Source
from device.actions.basic import VolumeArguments
from device.messages.errors import EarshotError

SAY_WAIT_S = 8.0
LONGEST_MQTT_TEXT = 2000

Document = dict[str, Any]


class CommandRefused(EarshotError):
    """The refusal of an MQTT command. Its `code` goes into the result."""

    def __init__(self, code: str, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix, code)


def missed() -> CommandRefused:
    cause = "The speaker was offline or starting when this was sent."
    return CommandRefused("expired", cause, "Send it again.")


def unsigned(what: str) -> CommandRefused:
    return CommandRefused("needs_signature", f"{what} needs the fleet's signature.", "Sign the message.")


@dataclass(frozen=True)
class Announcement:
    """A text queued for speaking. `began` fails if none of it plays, and `ended` if it breaks off later."""

    number: int
    began: Future[None] = field(default_factory=Future)
    ended: Future[None] = field(default_factory=Future)


class Ongoing(NamedTuple):
    """An interim result. Each of the `steps` sends a further one if it fails, or if it has one to give."""

    result: Document
    steps: Mapping[Future[None], Document | None]


class SpeakerControl(Protocol):
    """The part of `runtime.speaker.Speaker` that these actions use."""

    @property
    def volume(self) -> int: ...
    @property
    def muted(self) -> bool: ...
    @property
    def audio_problem(self) -> str | None: ...
    def act(self, name: str, args: Mapping[str, Any], source: Source) -> str: ...
    def set_volume(self, level: int) -> None: ...
    def set_mute(self, on: bool, source: Source, late: bool = False) -> None: ...
    def announce(self, text: str, urgent: bool) -> Announcement: ...
    def announcement(self, number: int) -> Announcement: ...
    def press(self) -> None: ...
    def hold(self, on: bool) -> None: ...
    def health(self) -> Document: ...
    def doctor(self, test: Document | None = None) -> Document: ...
    def monitor(self, cursor: str) -> Document: ...
    def turns(self, count: int) -> Document: ...
    def trace(self, turn: str) -> bytes: ...
    def erase_traces(self) -> None: ...
    def reload(self) -> Document: ...
    def restart(self) -> None: ...


class FleetControl(Protocol):
    """The part of the MQTT service that these actions use. It checks the arguments itself."""

    def configure(self, args: Document, signed: bool) -> Document: ...
    def update(self, args: Document) -> Document: ...


@dataclass(frozen=True)
class ActionRequest:
    """Who asks for a management action, and of which speaker. The last three fields are MQTT's."""

    speaker: SpeakerControl
    source: Source
    signed: bool = False
    late: bool = False  # it waited at the broker while the speaker was offline
    fleet: FleetControl | None = None


class OpenArguments(Arguments, frozen=True, forbid_unknown_fields=False):
    """Arguments that ignore unknown fields, since the CLI may be newer than the running daemon."""


class SayArguments(OpenArguments, frozen=True):
    """A text to speak, from the CLI."""

    text: str
    urgent: bool = False


class MqttSayArguments(Arguments, frozen=True):
    """A text to speak, over MQTT."""

    text: Annotated[str, Meta(max_length=LONGEST_MQTT_TEXT)]
    urgent: bool = False


class SaidArguments(OpenArguments, frozen=True):
    """The number that `say` returned."""

    number: int


class SwitchArguments(Arguments, frozen=True):
    """On or off."""

    on: bool


class ActArguments(OpenArguments, frozen=True):
    """A spoken action, and its own arguments."""

    name: str
    args: Document | None = None


class CardTestArguments(OpenArguments, frozen=True):
    """One test that `earshot doctor` needs the daemon to run."""

    what: str
    section: str = ""
    seconds: float | None = None


class WatchArguments(OpenArguments, frozen=True):
    """The cursor that the previous poll returned."""

    cursor: str = ""


class TurnsArguments(OpenArguments, frozen=True):
    """How many turns to list."""

    count: int


class TraceArguments(OpenArguments, frozen=True):
    """A turn's id, or nothing for the latest turn."""

    id: str = ""


def _announce(speaker: SpeakerControl, text: str, urgent: bool) -> Announcement:
    """Returns once the text is playing, has failed, or has been queued for SAY_WAIT_S."""
    if problem := speaker.audio_problem:
        raise EarshotError(problem)
    if not urgent and not speaker.volume:
        fix = "Raise it, or send the text as urgent."
        raise EarshotError("The volume is 0, so nobody would hear it.", fix)
    announcement = speaker.announce(text, urgent)
    wait([announcement.began], SAY_WAIT_S)
    return announcement


def _progress(announcement: Announcement) -> Document:
    """Raises if the announcement has failed."""
    ended, playing = announcement.ended.done(), announcement.began.done()
    if playing:
        announcement.began.result()
    if ended:
        announcement.ended.result()
    return {"playing": playing, "ended": ended, "number": announcement.number}


def say(request: ActionRequest, args: SayArguments) -> Document:
    return _progress(_announce(request.speaker, args.text, args.urgent))


def said(request: ActionRequest, args: SaidArguments) -> Document:
    return _progress(request.speaker.announcement(args.number))


def say_and_report(request: ActionRequest, args: MqttSayArguments) -> Ongoing:
    announcement = _announce(request.speaker, args.text, args.urgent)
    began, ended = announcement.began, announcement.ended
    if not began.done():
        return Ongoing({"playing": False}, {began: {"playing": True}, ended: None})
    began.result()  # raises if the voice has failed
    return Ongoing({"playing": True}, {ended: None})


def set_volume(request: ActionRequest, args: VolumeArguments) -> Document:
    request.speaker.set_volume(args.level)
    return {"volume": request.speaker.volume}


def mute(request: ActionRequest, args: SwitchArguments) -> Document:
    speaker, source = request.speaker, request.source
    speaker.set_mute(args.on, Source.CLI if source == Source.SOCKET else source, request.late)
    if request.late and speaker.muted != args.on:
        raise missed()
    return {"muted": speaker.muted}


def listen(request: ActionRequest, _: Arguments) -> Document:
    if request.speaker.muted:
        raise EarshotError("The microphone is muted.", "Run `earshot mute off`, or press the mute button.")
    request.speaker.press()
    return {}


def talk(request: ActionRequest, args: SwitchArguments) -> Document:
    request.speaker.hold(args.on)
    if args.on:
        request.speaker.press()
    return {}


def act(request: ActionRequest, args: ActArguments) -> Document:
    return {"said": request.speaker.act(args.name, args.args or {}, Source.CLI)}


def forget_everything(request: ActionRequest, _: Arguments) -> Document:
    request.speaker.act("forget_everything", {}, Source.CLI)  # which asks for no confirmation
    return {"erased": True}


def status(request: ActionRequest, _: Arguments) -> Document:
    return request.speaker.health()


def doctor(request: ActionRequest, _: Arguments) -> Document:
    return request.speaker.doctor()


def doctor_test(request: ActionRequest, args: CardTestArguments) -> Document:
    return request.speaker.doctor({k: v for k, v in structs.asdict(args).items() if v is not None})


def watch(request: ActionRequest, args: WatchArguments) -> Document:
    return request.speaker.monitor(args.cursor)


def turns(request: ActionRequest, args: TurnsArguments) -> Document:
    return request.speaker.turns(args.count)


def trace(request: ActionRequest, args: TraceArguments) -> Document:
    return {"trace": request.speaker.trace(args.id).decode(errors="replace")}


def erase_traces(request: ActionRequest, _: Arguments) -> Document:
    try:
        request.speaker.erase_traces()
    except OSError as error:
        raise EarshotError(f"Cannot erase the traces: {error.strerror}.", "Check the disk.") from None
    return {}


def reload(request: ActionRequest, _: Arguments) -> Document:
    return request.speaker.reload()


def restart(request: ActionRequest, _: Arguments) -> Document:
    try:
        request.speaker.restart()
    except EarshotError as error:
        raise EarshotError(f"The speaker does not restart. {error.cause}", error.fix) from None
    return {"restarting": True}


def configure(request: ActionRequest, args: Document) -> Document:
    assert request.fleet
    return request.fleet.configure(args, request.signed)


def update(request: ActionRequest, args: Document) -> Document:
    assert request.fleet
    return request.fleet.update(args)
