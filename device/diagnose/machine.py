import os
import pwd
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

PROGRAM_TIMEOUT_S = 4.0
MOST_CHARACTERS = 1 << 16


@dataclass(frozen=True)
class Machine:
    """Reads this machine's system files and runs its tools. What cannot be read is empty, not an error."""

    root: Path = Path("/")

    def glob(self, pattern: str) -> list[Path]:
        try:
            return sorted(self.root.glob(pattern))
        except OSError:
            return []

    def read(self, path: str | Path) -> str:
        try:
            with (self.root / path).open(errors="replace") as file:
                return file.read(MOST_CHARACTERS).strip("\0\n ")
        except OSError:
            return ""

    def has(self, path: str | Path) -> bool:
        return os.path.exists(self.root / path)

    def run(self, program: str, *arguments: str) -> str:
        """Its output, if it is installed and ends well and in time."""
        folders = f"{os.environ.get('PATH', os.defpath)}:{self.root}/usr/sbin"
        if not (found := shutil.which(program, path=folders)):
            return ""
        try:
            done = subprocess.run(
                [found, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=PROGRAM_TIMEOUT_S,
                env=os.environ | {"LC_ALL": "C.UTF-8"},
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            return ""
        return done.stdout.decode(errors="replace").strip()

    @property
    def board(self) -> str:
        return self.read("proc/device-tree/model")


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
