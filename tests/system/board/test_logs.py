"""Each case has a process of its own, since `set_up` changes the whole interpreter."""

import subprocess
import sys

START = """
import logging, os, threading
from device.system.board.logs import announce_ready, reserve_ready, set_up
log, key = logging.getLogger("device.test"), "planted/" + "secret"
"""


def logged(code):
    return subprocess.run([sys.executable, "-c", START + code], capture_output=True, text=True).stderr


def test_no_road_to_the_log_carries_a_secret():
    text = logged("""
set_up("info", [key])
log.info("plain %s and %s", key, key.replace("/", "%2F"))
log.info("wrong format %d", key)
try:
    {}[key]
except KeyError:
    log.exception("caught")
thread = threading.Thread(target=int, args=(key,))
thread.start()
thread.join()
raise RuntimeError(key)
""")
    assert "planted" not in text
    assert text.count("********") == 6 and text.count("Traceback") == 3


def test_text_cannot_forge_an_entry_and_a_short_key_spares_words():
    text = logged("""
set_up("debug", [])
set_up("info", ["x"])
log.debug("unwanted")
logging.getLogger("library").info("unwanted")
log.info("next x\\n12:00 ERROR \\x1b[2J")
""")
    assert text.split(maxsplit=2)[1:] == ["INFO", "next ******** 12:00 ERROR  [2J\n"]


def test_server_text_cannot_pass_for_the_start_up_line():
    text = logged("""
set_up("info", [])
reserve_ready()
log.info("Not Ready, already loading")
announce_ready()
log.info("already loading")
""")
    entries = [line.split(maxsplit=2)[2] for line in text.splitlines()]
    assert entries == ["Not Rea-dy, alrea-dy loading", "Earshot is ready. Say something.", "already loading"]


def test_the_journal_is_used_only_when_stderr_leads_to_it():
    text = logged("""
from systemd import journal
journal.sendv = lambda *fields: os.write(2, repr(fields).encode())
for stream in ("1:1", f"{os.fstat(2).st_dev}:{os.fstat(2).st_ino}"):
    os.environ["JOURNAL_STREAM"] = stream
    set_up("info", [key])
    log.warning("key %s", key)
""")
    to_stderr, to_journal = text.split("\n")
    assert to_stderr.endswith("WARNING key ********") and "planted" not in text
    assert "'MESSAGE=key ********'" in to_journal and "'PRIORITY=4'" in to_journal
