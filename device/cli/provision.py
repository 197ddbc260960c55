"""`earshot provision`: merge a settings file into this speaker's."""

import argparse
from pathlib import Path

from device.cli.output import plain, print_result
from device.cli.setup import settings_file


def configure(parser: argparse.ArgumentParser) -> None:
    default = "by default earshot.toml on the boot partition, which is then erased"
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help=default)
    parser.epilog = "The installed service does this at every boot."


def run(args: argparse.Namespace) -> int:
    from device.setup import provisioning
    from device.setup.draft import Draft

    draft, source = Draft(settings_file(args), args.set), args.file or provisioning.on_boot_partition()
    keys = (provisioning.merge if args.file else provisioning.consume)(source, draft) if source else []
    document = {"ok": True, "file": str(draft.path), "from": source and str(source), "keys": keys}
    text = "There is no earshot.toml on the boot partition."
    if source:
        merged = plain(f"Merged {source} into {draft.path}: {', '.join(keys)}.")
        text = f"{merged}\nIf Earshot is running: earshot reload"
    print_result(args.json, document, text)
    return 0
