"""Questions on a terminal. They go to standard error, which leaves standard output to --json."""

import getpass
import sys
import termios
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from device.cli.output import plain, table

BAR, FLOOR_DB = 50, -60.0
EMPTY = "-"


class Terminal:
    """Asks the setup wizard's questions on a terminal."""

    def tell(self, text: str) -> None:
        print(plain(text), file=sys.stderr)

    def report(self, status: str, detail: str, fix: str = "") -> None:
        print(table([("", status, detail), *[("", "", fix)] * bool(fix)]), end="\n\n", file=sys.stderr)

    def ask(self, text: str, shown: str, hidden: bool = False) -> str | None:
        prompt = plain(f"{text} [{shown}]: " if shown else f"{text}: ")
        try:
            if hidden:
                answer = getpass.getpass(prompt, sys.stderr)
            else:
                print(prompt, end="", file=sys.stderr, flush=True)
                answer = input()
        except EOFError:
            raise KeyboardInterrupt from None
        except UnicodeError:
            self.tell("That is not UTF-8. Type it again.")
            return self.ask(text, shown, hidden)
        return "" if answer.strip() == EMPTY else answer.strip() or None

    def choose(self, text: str, options: Sequence[str], now: str) -> str:
        """A number, or the start of one option, stands for it. Other text is passed on as it is."""
        print(table(("", number, one) for number, one in enumerate(options, 1)), file=sys.stderr)
        while True:
            answer = self.ask(text, now) or now
            if not answer.isdecimal():
                starts = [one for one in options if one.casefold().startswith(answer.casefold())]
                return starts[0] if len(starts) == 1 else answer
            if len(answer) < 4 and 1 <= int(answer) <= len(options):
                return options[int(answer) - 1]
            self.tell(f"Give a number from 1 to {len(options)}, or a name.")

    def confirm(self, text: str) -> bool:
        while (answer := (self.ask(text, "Y/n") or "y").lower()) not in ("y", "yes", "n", "no"):
            pass
        return answer.startswith("y")

    @contextmanager
    def meter(self) -> Iterator[Callable[[float], None]]:
        peak = FLOOR_DB

        def cells(db: float) -> int:
            return round(BAR * min(1, max(0, 1 - db / FLOOR_DB)))

        def show(db: float) -> None:
            nonlocal peak
            peak = max(peak, db)
            bar = ("#" * cells(db)).ljust(cells(peak), ".").ljust(BAR)
            print(f"\r  [{bar}] {db:4.0f} dB", end="", file=sys.stderr, flush=True)

        try:
            yield show
        finally:
            print(file=sys.stderr)
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # an early Enter must not answer the next question
