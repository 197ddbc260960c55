import os
import signal
import sys
import time

from device.system.workers.protocol import serve


def handle(head, body):
    if head.get("signal"):
        os.kill(os.getpid(), getattr(signal, head["signal"]))
    time.sleep(head.get("sleep_s", 0))
    until = time.monotonic() + head.get("compute_s", 0)
    while time.monotonic() < until:
        pass
    return {"pid": os.getpid(), "key": os.environ.get("EARSHOT_LLM_API_KEY")}, body


if sys.argv[1:]:
    sys.exit(sys.argv[1])
serve(handle)
