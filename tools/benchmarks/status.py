"""How long `earshot status` takes, as a multiple of `python -c pass`. The target is at most 5.

python -m tools.benchmarks.status [--runs N]

A real control socket answers, with a health document of the usual size. The runs take turns, so that
load on the machine weighs on all alike.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from device.api.control import ControlServer
from device.system.board.host import figures

TARGET = 5
CONFIG = """# The kitchen speaker
[device]
name = "Kitchen"
groups = ["ground-floor"]

[listen]
mode = "wake"

[mqtt]
url = "mqtts://broker.example:8883"
"""


def seconds(argv: list[str], environ: dict[str, str]) -> float:
    began = time.perf_counter()
    subprocess.run(argv, env=environ, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    runs = parser.parse_args().runs
    status = [str(Path(sys.executable).with_name("earshot")), "status"]
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        state = home / "state/earshot"
        (home / "earshot").mkdir()
        (home / "earshot/config.toml").write_text(CONFIG)
        environ = {key: value for key, value in os.environ.items() if not key.startswith("EARSHOT_")}
        environ |= {"XDG_CONFIG_HOME": name, "XDG_STATE_HOME": str(state.parent)}
        health = {"ok": True, "problems": [], "state": "idle", "uptime_s": 86_400, "volume": 80}
        health |= {"turns": {"total": 9, "failed": 0}, "latency_ms": {"p50": 400, "p95": 700, "max": 900}}
        cases = {
            "python -c pass": [sys.executable, "-c", "pass"],
            "status": status,
            "status --json": [*status, "--json"],
            "status --set device.state_dir": [*status, "--set", f"device.state_dir={state}"],
        }
        with closing(ControlServer(state, {"status": lambda _: health | {"host": figures(home)}})) as server:
            server.start()
            rounds = [[seconds(argv, environ) for argv in cases.values()] for _ in range(runs + 1)][1:]
    medians = dict(zip(cases, map(median, zip(*rounds, strict=True)), strict=True))
    ratios = {case: value / medians["python -c pass"] for case, value in medians.items()}
    rows = {case: {"ms": round(medians[case] * 1000, 1), "ratio": round(ratios[case], 2)} for case in cases}
    print(json.dumps(rows, indent=2))
    return int(max(ratios.values()) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
