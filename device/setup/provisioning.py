"""Take in a settings file, such as the one that `earshot fleet enroll` wrote for this speaker."""

import os
from contextlib import suppress
from pathlib import Path

from device.messages.errors import EarshotError, UsageError
from device.settings.convert import Converter
from device.settings.reading import read_toml
from device.settings.walk import dotted
from device.setup.draft import Draft

BOOT_FOLDERS = (Path("/boot/firmware"), Path("/boot"))
NAMES = ("earshot.toml", "earshot.toml.txt")  # Notepad adds .txt, and Windows hides it
COMPLAINT = "earshot-error.txt"


def merge(source: Path, draft: Draft) -> list[str]:
    """The keys that it gave. All are saved, or none."""
    changes = dotted(Converter(str(source)).convert(read_toml(source)))
    if not changes:
        raise UsageError(
            f"{source} holds no setting.", "Copy it again, and eject the card before pulling it."
        )
    draft.change(changes)
    draft.save()
    return list(changes)


def on_boot_partition() -> Path | None:
    return next((at / name for at in BOOT_FOLDERS for name in NAMES if os.path.isfile(at / name)), None)


def consume(source: Path, draft: Draft) -> list[str]:
    """Merge, then erase: anyone can read that partition. A refused file stays, with the reason beside it."""
    complaint = source.with_name(COMPLAINT)
    try:
        keys = merge(source, draft)
    except EarshotError as error:
        with suppress(OSError):  # for someone with no way in but a card reader
            complaint.write_text(f"{source.name} was not used.\n{error.cause}\n{error.fix}\n", newline="\r\n")
        raise
    try:
        with source.open("r+b", buffering=0) as file:
            source.unlink()  # first, so that a power cut leaves no file of zeros
            file.write(bytes(os.fstat(file.fileno()).st_size))
            os.fsync(file)
        complaint.unlink(missing_ok=True)
    except OSError as error:
        raise EarshotError(
            f"The settings are saved, but {source} cannot be removed: {error.strerror}.",
            "Remove it yourself: it holds secrets, and is applied again at every boot.",
        ) from None
    return keys
