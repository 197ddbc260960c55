"""What tracing adds to each step of the loop, beside the core's own time. The disk is another thread's.

python -m tools.benchmarks.tracing TRACE [--turns N]

TRACE is any turn's .jsonl file; its events are played N times into the real recorder.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import mean, quantiles

from device.audio.ring_buffer import RingBuffer
from device.backends.base import RecognitionInfo, TextStore
from device.diagnose.tracing import traces
from device.diagnose.tracing.replay import initial_state
from device.messages.replying import Report
from device.runtime.trace_recorder import TraceRecorder
from device.runtime.turn_record import TurnRecord
from device.settings.schema import PrivacySettings


def spread(seconds: list[float]) -> dict[str, float]:
    return {"mean_us": round(mean(seconds) * 1e6, 1), "p99_us": round(quantiles(seconds, n=100)[98] * 1e6, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--turns", type=int, default=100)
    args = parser.parse_args()
    trace = traces.parse(traces.read(args.trace), str(args.trace))
    sources = (lambda: RecognitionInfo("local", 0), TextStore(), RingBuffer(1))
    deciding, tracing = [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(args.turns):
            recorder = TraceRecorder(Path(folder), "bench", PrivacySettings(), *sources)
            core, policy, events = initial_state(trace)
            recorder.start(core, policy)
            for step, event in zip(trace.steps, events, strict=True):
                began = time.perf_counter()
                commands = core.step(event, step.now)
                deciding.append(time.perf_counter() - began)
                report = next((command for command in commands if isinstance(command, Report)), None)
                turn = TurnRecord("bench-1", report, "chat", "", "", None) if report else None
                began = time.perf_counter()
                recorder.note(step.now, event, commands, turn)
                tracing.append(time.perf_counter() - began)
            recorder.flush(10)
        sizes = [path.stat().st_size for path in traces.trace_files(Path(folder))]
    result = {
        "core_step": spread(deciding),
        "tracing_step": spread(tracing),
        "ratio": round(sum(tracing) / sum(deciding), 2),
        "tracing_ms_a_turn": round(sum(tracing) / args.turns * 1000, 2),
        "bytes_a_turn": round(mean(sizes)),
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
