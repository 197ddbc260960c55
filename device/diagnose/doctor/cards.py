"""Why a sound card cannot be used, from what the kernel and ALSA's settings say."""

import os
import re
import shlex
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from device.diagnose.doctor.checks import Fail, Skip, Warn
from device.diagnose.machine import Machine, user_name
from device.settings.schema import AudioSettings

Way = Literal["input", "output"]
THINGS: dict[Way, str] = {"input": "microphone", "output": "speaker"}
_SERVERS = {"pipewire": "PipeWire", "pulse": "PulseAudio"}
_PROGRAMS = {"pipewire": "PipeWire", "pipewire-pulse": "PipeWire", "pulseaudio": "PulseAudio"}
_CARD = re.compile(r"^ *(\d+) \[.*?\]: .*? - (.*)$", re.M)
_DEFAULT = re.compile(r"pcm\.!?default\b(?:[^}]*?\btype\s+|\s+)\"?(\w+)")
_CONTROL = re.compile(r"^Simple mixer control '(.*)',0\n((?: .*\n?)*)", re.M)
# Sound must pass every control of the chain, and any one of the sockets.
_CHAIN = {"input": ("Capture",), "output": ("Master", "PCM", "Digital", "Playback")}
_SOCKETS = {"input": ("Mic", "Headset", "ADC"), "output": ("Speaker", "Headphone", "Headset")}
SILENT_DB = -60


@dataclass(frozen=True)
class CardUser:
    """The process that wants the card."""

    pid: int
    uid: int
    groups: list[int]


@dataclass(frozen=True)
class _Pcm:
    card: int
    name: str  # as PortAudio gives it
    folder: Path


def _pcms(machine: Machine, way: Way) -> list[_Pcm]:
    found = []
    for card, title in _CARD.findall(machine.read("proc/asound/cards")):
        for folder in machine.glob(f"proc/asound/card{card}/pcm*{'c' if way == 'input' else 'p'}"):
            own = re.search(r"^name: (.*)", machine.read(folder / "info"), re.M)
            name = f"{title}: {own[1] if own else '-'} (hw:{card},{folder.name[3:-1]})"
            found.append(_Pcm(int(card), name, folder))
    return found


def _matching(machine: Machine, way: Way, wanted: str) -> list[_Pcm]:
    return [pcm for pcm in _pcms(machine, way) if wanted == "default" or wanted in pcm.name.casefold()]


def _may_open(node: Path, user: CardUser) -> bool:
    try:
        info = node.stat()
    except OSError:
        return True
    mine, ours = info.st_uid == user.uid, info.st_gid in user.groups
    needs = stat.S_IWUSR if mine else stat.S_IWGRP if ours else stat.S_IWOTH
    return user.uid == 0 or bool(info.st_mode & needs)


def _holder(machine: Machine, pcm: _Pcm, user: CardUser) -> tuple[int, str] | None:
    """The other process that has the device, if none of its subdevices is free."""
    states = [machine.read(path) for path in sorted(pcm.folder.glob("sub*/status"))]
    owners = [re.search(r"owner_pid\s*: (\d+)", state) for state in states]
    if not owners or not all(owners) or not owners[0]:
        return None
    group = re.search(r"^Tgid:\s*(\d+)", machine.read(f"proc/{owners[0][1]}/status"), re.M)
    pid = int(group[1] if group else owners[0][1])  # ALSA names the thread
    return None if pid == user.pid else (pid, machine.read(f"proc/{pid}/comm") or "another program")


def _server(machine: Machine, wanted: str) -> str | None:
    """The sound server behind an ALSA name, if there is one."""
    if wanted != "default":
        return _SERVERS.get(wanted)
    if own := os.environ.get("ALSA_CONFIG_PATH"):
        files = [Path(path) for path in own.split(":")]
    else:
        files = [*machine.glob("etc/alsa/conf.d/*.conf"), Path("etc/asound.conf")]
        files.append(Path(os.path.expanduser("~/.asoundrc").lstrip("/")))
    kinds = _DEFAULT.findall("\n".join(re.sub("#.*", "", machine.read(file)) for file in files))
    return _SERVERS.get(kinds[-1]) if kinds else None


def _sessions(machine: Machine) -> dict[int, str]:
    """By user, the sound server that runs in that user's login session."""
    found = {}
    for name in machine.glob("proc/[0-9]*/comm"):
        if server := _PROGRAMS.get(machine.read(name)):  # noqa: SIM102
            if session := re.search(r"/user-(\d+)\.slice", machine.read(name.with_name("cgroup"))):
                found[int(session[1])] = server
    return found


def explain(machine: Machine, way: Way, wanted: str, user: CardUser) -> Fail | None:
    """The deeper cause, once a device has failed to open. None if the machine shows none."""
    wanted, thing, who = wanted.casefold(), THINGS[way], user_name(user.uid)
    if (server := _server(machine, wanted)) and user.uid not in _sessions(machine):
        return Fail(
            "no_session",
            f'ALSA\'s "{wanted}" leads to {server}, which runs in a user session, and {who} has none.',
            f"Choose the card itself with `sudo earshot setup`, or `sudo loginctl enable-linger {who}`.",
        )
    matching, lister = _matching(machine, way, wanted), "arecord -l" if way == "input" else "aplay -l"
    if not matching:
        return _absent(machine, way, lister)
    nodes = [machine.root / f"dev/snd/pcmC{pcm.card}D{pcm.folder.name[3:]}" for pcm in matching]
    if not any(_may_open(node, user) for node in nodes):
        return Fail(
            "no_permission",
            f"The user {who} has no permission to open {nodes[0]}.",
            f"Run `sudo usermod -aG audio {who}`, then log in again or restart the service.",
        )
    for pcm in matching:
        if holder := _holder(machine, pcm, user):
            pid, program = holder
            fix = f"Stop it with `sudo kill {pid}`; `systemctl status {pid}` shows what starts it."
            if program in _PROGRAMS:
                units = f"{program}.socket {program}.service"
                fix = f"As the user who is logged in, run `systemctl --user mask --now {units}`."
            return Fail("busy", f'The {thing} "{pcm.name}" is busy: {program} (process {pid}) holds it.', fix)
    if wanted == "default" and not server and all(pcm.card for pcm in matching):
        cause = f'ALSA\'s default is card 0, which has no {thing}; "{matching[0].name}" has one.'
        return Fail("wrong_card", cause, "Choose it with `sudo earshot setup`.")
    return None


def _absent(machine: Machine, way: Way, lister: str) -> Fail | None:
    thing = THINGS[way]
    # Every Pi has HDMI or a jack, so their presence says nothing of a HAT.
    added = [pcm for pcm in _pcms(machine, way) if not re.match("vc4|bcm2835", pcm.name)]
    overlay = (
        "Add the maker's dtoverlay= line with `sudo nano /boot/firmware/config.txt`, then `sudo reboot`."
    )
    if not added and (hat := machine.read("proc/device-tree/hat/product")):
        return Fail("no_overlay", f'The HAT "{hat}" is fitted, but no overlay gives it a {thing}.', overlay)
    if _pcms(machine, way):
        return None
    fix = f"Plug one in; `{lister}` should then list it."
    if "Raspberry Pi" in machine.board:  # many HATs have no EEPROM that identifies them
        fix += f" A HAT needs its overlay. {overlay}"
    return Fail("no_card", f"There is no sound card with a {thing}.", fix)


def sound_server(machine: Machine, audio: AudioSettings) -> str:
    servers = {_server(machine, name.casefold()) for name in (audio.input, audio.output)} - {None}
    if not servers:
        return "plain ALSA, which needs nobody logged in"
    sessions = _sessions(machine)
    for uid, server in sessions.items():
        if not machine.has(f"var/lib/systemd/linger/{(who := user_name(uid))}"):
            cause = f"Sound goes through {server} in the session of {who}, which ends at logout."
            fix = f"Run `sudo loginctl enable-linger {who}`, or choose the card with `sudo earshot setup`."
            raise Warn("ends_at_logout", cause, fix)
    if not sessions:
        raise Skip(f"sound goes through {servers.pop()}, which is in no login session")
    return f"{next(iter(sessions.values()))} stays after logout"


def _silent(body: str, way: Way) -> bool | None:
    """Whether a control lets nothing through that way. None if it does not affect that way."""
    word, other = ("Capture", "Playback") if way == "input" else ("Playback", "Capture")
    channels = re.findall(rf": (?:.* )?{word} ([^\n]*?\[.*?)(?: {other} .*)?$", body, re.M)

    def shut(channel: str) -> bool:
        decibels = re.search(r"\[(-?[\d.]+)dB\]", channel)  # a gain's lowest step is often 0 dB
        return "[off]" in channel or ("[0%]" in channel and (not decibels or float(decibels[1]) <= SILENT_DB))

    return all(map(shut, channels)) if channels else None


def mixer(machine: Machine, audio: AudioSettings) -> str:
    seen, causes, commands = False, [], []
    for way, thing in THINGS.items():
        wanted = getattr(audio, way).casefold()
        pcms = [] if wanted == "default" else _matching(machine, way, wanted)
        if wanted not in ("default", *_SERVERS) and not pcms:
            continue
        place = ["-c", str(pcms[0].card)] if pcms else ["-D", wanted]
        controls = _CONTROL.findall(machine.run("amixer", *place, "scontents"))
        silent = {name: shut for name, body in controls if (shut := _silent(body, way)) is not None}
        seen = seen or bool(silent)
        sockets = [name for name in _SOCKETS[way] if name in silent]
        shut_off = [name for name in _CHAIN[way] if silent.get(name)]
        for name in shut_off + (sockets[:1] if all(silent[name] for name in sockets) else []):
            causes.append(f'The {thing} is muted in the mixer: "{name}" is off or at zero.')
            words = "capture 80% cap" if way == "input" else "playback 80% unmute"
            commands.append(f"`amixer {' '.join(place)} sset {shlex.quote(name)} {words}`")
    if causes:
        raise Fail("mixer_muted", " ".join(causes), f"Run {', '.join(commands)}, then `sudo alsactl store`.")
    if not seen:
        raise Skip("amixer shows no controls")
    return "nothing is muted"
