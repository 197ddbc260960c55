"""`earshot fleet enroll` and `earshot fleet retire`."""

import argparse
from pathlib import Path

import msgspec

from device.cli.fleet.common import connected, folder_of, some
from device.cli.output import plain, print_json, print_result, progress
from device.fleet.enrolment.broker import INSTALLED_AT
from device.fleet.enrolment.csv_import import read_device_csv
from device.fleet.enrolment.enrol import enrol, retire
from device.fleet.folder import FleetFolder
from device.messages.errors import EarshotError
from device.settings.load import Loaded
from device.system.mqtt.messages import DEVICE_WRITES, discovery_topic, topic


def _reload(folder: FleetFolder) -> str:
    return plain(f"Copy {folder.path / 'broker'}/* to {INSTALLED_AT} on the broker; reload Mosquitto.")


def configure_enroll(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="CSV", help="columns: id, and any of name, groups, language, SECTION.KEY")
    add("--broker", metavar="URL", help="mqtts://HOST:8883, as the speakers reach it; saved for later runs")
    add("--ca", type=Path, metavar="FILE", help="the certificate of the broker's CA; saved for later runs")
    renew = "give this speaker new secrets, even if it is retired"
    add("--renew", action="append", default=[], metavar="ID", help=renew)
    add("--encoding", help="the file's encoding, if it is not Unicode, such as cp1251")


def run_enroll(args: argparse.Namespace, _: Loaded) -> int:
    folder, sheet = folder_of(args), read_device_csv(args.file, args.encoding)
    outcome = enrol(folder, sheet.rows, args.broker, args.ca, args.renew, sheet.columns)
    for text in sheet.notes:
        progress(f"{args.file}: {text}")
    if args.broker and args.broker.lower().startswith("mqtt://"):
        progress("Over mqtt:// anyone on the network can read the passwords. Prefer mqtts://.")
    if args.json:
        print_json({"ok": True, "folder": str(folder.path), **msgspec.to_builtins(outcome)})
        return 0
    counts = (len(outcome.added), len(outcome.changed), len(outcome.renewed), outcome.unchanged)
    print("{:,} added, {:,} changed, {:,} renewed, {:,} unchanged.".format(*counts))
    for names, text in (
        (outcome.changed + outcome.renewed, "These need their new file: {}."),
        (outcome.still_retired, "Retired, so skipped: {}. --renew ID enrols one again."),
        (outcome.not_in_file, "Enrolled, but not in this file: {}. `earshot fleet retire` removes one."),
        (outcome.secrets_lost, "Send the sealed secrets of these again, with --wanted: {}."),
    ):
        if names:
            print(text.format(some(names)))
    print(plain(f"Copy {folder.path / 'devices'}/ID.toml to each card's boot partition, as earshot.toml."))
    if outcome.broker_changed:
        print(_reload(folder))
    return 0


def configure_retire(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID")


def run_retire(args: argparse.Namespace, loaded: Loaded) -> int:
    folder, cleared = folder_of(args), True
    names = retire(folder, args.ids)
    topics = [topic(name, leaf) for name in names for leaf in (*DEVICE_WRITES, "wanted")]
    # An empty message on a topic that is never retained would only confuse its readers.
    topics = [one for one in topics if not one.endswith(("/turn", "/result", "/help"))]
    try:
        with connected(args, loaded) as survey:
            survey.connection.send(((one, b"") for one in (*topics, *map(discovery_topic, names))), True)
    except EarshotError as error:
        cleared = False
        progress(f"{error.cause} To clear the retained messages, run this again when it is back.")
    lines = [f"Retired: {some(names)}. The broker still accepts their logins.", _reload(folder)]
    lines.append("If a speaker was lost or stolen, replace the API keys that it held.")
    print_result(args.json, {"ok": True, "retired": names, "cleared": cleared}, *lines)
    return 0
