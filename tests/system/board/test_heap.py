import subprocess
import sys

# Eight threads work one after another, each leaving a little behind, as the threads of turns do.
TURNS = """
import re, sys, threading
from device.system.board import process as heap

def used():
    return int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1])

def turn():
    audio = [b"x" * 50_000 for _ in range(80)]
    kept.append(b"x" * 50_000)
    del audio
    done.release()
    threading.Event().wait()

if sys.argv[1] == "level":
    heap.limit_heap_growth()
kept, done, before = [], threading.Semaphore(0), used()
for _ in range(8):
    threading.Thread(target=turn, daemon=True).start()
    done.acquire()
print(used() - before)
"""


def test_new_threads_reuse_what_earlier_ones_freed():
    plain, level = (
        int(subprocess.check_output([sys.executable, "-c", TURNS, how], env={})) for how in ("plain", "level")
    )
    assert level < plain / 2
