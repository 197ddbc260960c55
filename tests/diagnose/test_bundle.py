"""The support archive holds what support needs, and none of the secrets planted here."""

import base64
import gzip
import json
import os
import subprocess
import tarfile
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest

from device.diagnose.bundle import Bundle, read_log
from device.diagnose.scrub import Scrubber
from device.diagnose.tracing import traces
from device.settings.load import load
from tests.diagnose.support import lay_out
from tests.support.daemon import EARSHOT, earshot
from tools.emulators import Cloud

# Each has a core of letters that no encoding of text changes, and that the test looks for.
CORES = {
    name: f"{name}Zq7{name[::-1]}Wx"
    for name in (
        "asr",
        "file",
        "variable",
        "flag",
        "overridden",
        "fallback",
        "query",
        "login",
        "proxy",
        "body",
    )
}
AWKWARD = f'p@ss/wörd "{CORES["login"]}" +\\?'
UNKNOWN = {  # keys that were in use when the log was written
    "oldBearer77Kq": "Authorization: Bearer {}",
    "oldLogin88Kq": "mqtts://den:{}@broker.invalid",
    "oldQuery99Kq": "GET /v1?model=a&access_token={}&x=1",
    "oldJson55Kq": '{{"api_key": "{}"}}',
    "oldToml44Kq": "password = '{}'",
    "oldHeader33Kq": "X-Api-Key: {}",
    "oldVendor22KqKqKqKq": "refused sk-{}",
    "oldPem11Kq": "-----BEGIN EC PRIVATE KEY-----\n{}\n-----END EC PRIVATE KEY-----",
}
WORDS = "my diagnosis is private"


def encodings(secret):
    data = secret.encode()
    logins = [base64.b64encode(user + data) for user in (b"", b"a:", b"den:")]
    logins.append(base64.urlsafe_b64encode(data))
    texts = [secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret), repr(secret), repr(data)]
    return texts + [login.decode() for login in logins] + [data.hex(), data.hex().upper()]


def contents(path):
    with tarfile.open(path) as archive:
        assert all(entry.isfile() and entry.name.startswith("earshot-bundle/") for entry in archive)
        return {entry.name.partition("/")[2]: archive.extractfile(entry).read() for entry in archive}


def write_trace(state, number, **summary):
    summary = traces.Summary(id=f"ab-{number}", time="", outcome="answered", **summary)
    (path := state / traces.FOLDER / traces.file_name(number, summary)).parent.mkdir(
        parents=True, exist_ok=True
    )
    path.write_bytes(traces.encode([summary]))
    return path


def test_no_planted_secret_is_in_the_archive(tmp_path, defaults):
    known = [*(core for name, core in CORES.items() if name != "login"), AWKWARD]
    lines = [f"line {form} end" for secret in known for form in encodings(secret)]
    lines += [line.format(secret) for secret, line in UNKNOWN.items()]
    lines += [f"Turn ab-1 answered: end_to_audio=412 heard='{WORDS}' reply='{WORDS}'"]
    log, state = "\n".join(lines), tmp_path / "state"
    (tmp_path / "journal").write_text(log)
    (tmp_path / "windows.log").write_text(log, "utf-16", newline="\r\n")
    (tmp_path / "llm.key").write_text(f"{CORES['file']}\n", "utf-16")
    lay_out(tmp_path, {"usr/sbin/journalctl": f"cat {tmp_path}/journal"})
    trace = write_trace(
        state,
        1,
        failure=" ".join(encodings(AWKWARD)),
        words=traces.Words(WORDS, WORDS, {1: WORDS}),
        audio=True,
    )
    for path in (trace.with_suffix(".wav"), state / "memory.db"):
        path.write_text(WORDS)
    with Cloud() as cloud:
        cloud.deepgram.key = cloud.chat.key = cloud.speech.key = "another"
        cloud.chat.faults.refuse_with = " ".join(encodings(CORES["file"])[::-1])  # as careless servers do
        (tmp_path / "config.toml").write_text(f"""
            # the old key was {CORES["asr"]}
            [device]
            state_dir = "state"
            name = "pasted by mistake: {CORES["asr"]}"
            [asr]
            provider = "deepgram"
            url = "{cloud.deepgram.url}?token={CORES["query"]}"
            api_key = "{CORES["asr"]}"
            [llm]
            provider = "openai"
            url = "{cloud.chat.url}"
            api_key_file = "llm.key"
            extra_body = {{ vendor = {{ access_token = "{CORES["body"]}" }} }}
            [[llm.fallback]]
            provider = "openai"
            url = "{cloud.chat.url}"
            api_key = "{CORES["fallback"]}"
            [tts]
            provider = "openai"
            url = "{cloud.speech.url}"
            api_key = "{CORES["overridden"]}"
            [network]
            proxy = "http://me:{CORES["proxy"]}@proxy.invalid:3128"
            [mqtt]
            password = {json.dumps(AWKWARD)}
        """)
        done = subprocess.run(
            [*EARSHOT, "bundle", "--json", "--config", tmp_path / "config.toml", "--out", tmp_path,
             "--log", tmp_path / "windows.log", "--set", f"homeassistant.api_key={CORES['flag']}"],
            env=os.environ
            | {"EARSHOT_TTS_API_KEY": CORES["variable"], "PATH": f"{tmp_path}/usr/sbin:{os.environ['PATH']}"},
            capture_output=True, text=True, check=False,
        )  # fmt: skip
    assert done.returncode == 0, done.stderr
    (archive,) = tmp_path.glob("earshot-*.tar.gz")
    assert (json.loads(done.stdout)["path"], archive.stat().st_mode & 0o777) == (str(archive), 0o600)

    everything = gzip.decompress(archive.read_bytes()).replace(b"\0", b"").decode().lower()
    sought = [*CORES.values(), *UNKNOWN, WORDS]
    sought += [form[8:-4] for secret in known for form in encodings(secret)[6:]]
    assert [secret for secret in sought if secret.lower() in everything + done.stdout.lower()] == []

    files = contents(archive)
    assert set(json.loads(files["manifest.json"])["files"]) == files.keys() - {"manifest.json"}
    assert {one["name"]: one["code"] for one in json.loads(files["doctor.json"])["checks"]}[
        "llm"
    ] == "key_refused"
    assert json.loads(files["settings.json"])["tts.api_key"]["source"] == "variable EARSHOT_TTS_API_KEY"
    assert "numpy" in json.loads(files["versions.json"])["packages"]
    assert traces.parse(files[f"traces/{trace.name}"], "").summary.outcome == "answered"
    for name in ("logs/journal.txt", "logs/given-1.txt"):
        assert b"answered: end_to_audio=412" in files[name]
        assert files[name].count(b" end\n") + files[name].count(b" end\r\n") == len(known) * 12


def test_a_credential_that_only_the_service_is_given_is_scrubbed_too(tmp_path):
    machine = lay_out(tmp_path, {"run/credentials/earshot.service/llm.api_key": "onlyTheServiceKnows\n"})
    bundle = Bundle(load(Path("/dev/null")), machine)
    bundle.add_text("log", "Refused onlyTheServiceKnows.")
    assert bundle.files["log"] == b"Refused ********."


def test_a_key_that_a_long_message_cut_short():
    key = "0123456789abcdefghijklmnopqrstuv"
    assert Scrubber([key]).text(f"Refused {key[:25]}... again") == "Refused ******** again"


def test_ordinary_lines_survive_the_scrubber():
    text = "refused the key (HTTP 401): no. Check llm.api_key, and max_tokens=300 of the next token: expected"
    text += " end_to_text=386 text_to_token=512 token_to_audio=690"
    assert Scrubber(["x", "none"]).text(text) == text


def test_a_damaged_trace_a_link_and_a_pipe_are_left_out(tmp_path):
    good, damaged, link, pipe = (write_trace(tmp_path, number) for number in range(4))
    damaged.write_text("{")
    link.unlink(), link.symlink_to(good), pipe.unlink(), os.mkfifo(pipe)
    bundle = Bundle(load(Path("/dev/null")), lay_out(tmp_path, {}))
    bundle.add_traces(tmp_path)
    assert (list(bundle.files), bundle.left_out) == (
        [f"traces/{good.name}"],
        ["Traces that could not be read: 3."],
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_long_log_keeps_its_end_in_whole_lines(tmp_path, encoding):
    (tmp_path / "log").write_text(f"{'x' * 99}\n" * 100_000 + "the end", encoding)
    text = read_log(tmp_path / "log")
    assert set(text.split("\n")) == {"x" * 99, "the end"}
    assert len(text) <= 2 << 20


def test_it_overwrites_nothing(tmp_path):
    (tmp_path / "notes").write_text("mine")
    done = earshot("bundle", "--out", tmp_path / "notes")
    assert (done.returncode, (tmp_path / "notes").read_text()) == (2, "mine")
