"""What `sudo earshot` does in folders that the service can write."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from device.diagnose.tracing import traces
from device.messages.errors import EarshotError
from device.settings import paths
from device.settings.schema import ModelSettings
from device.system.models.manifest import ModelEntry, PinnedFile
from device.system.models.store import ModelStore
from device.system.store.document import PrivateFolder
from device.system.store.files import write_atomically
from device.tts.base import AudioChunk
from device.tts.phrase_cache import FOLDER, MOST_BYTES, PhraseCache

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="it is about root")
SERVICE = 61234


@pytest.fixture
def folders(monkeypatch):
    """The service's folder, and one of root's with a file in it."""
    with tempfile.TemporaryDirectory() as top:  # no other user may enter pytest's own
        os.chmod(top, 0o755)
        (service := Path(top, "service")).mkdir(0o750)
        os.chown(service, SERVICE, SERVICE)
        (roots := Path(top, "roots")).mkdir(0o755)
        with open(os.open(roots / "precious", os.O_CREAT | os.O_WRONLY, 0o600), "wb") as file:
            file.truncate(MOST_BYTES)
        monkeypatch.setattr(paths, "SERVICE_STATE_DIR", service)
        yield service, roots


def pull(folder, source):
    (source / "m.bin").write_bytes(b"model")
    file = PinnedFile("m.bin", 5, hashlib.sha256(b"model").hexdigest())
    store = ModelStore(ModelSettings(dir=str(folder)), {"m": ModelEntry("vad", "MIT", "", (file,))})
    store.pull(["m"], lambda *_: None, source)


def erase(folder):
    with (private := PrivateFolder(folder)).locked(create=False):
        private.wipe()


@pytest.mark.parametrize(
    "work",
    [
        lambda link, _: erase(link),
        lambda link, _: write_atomically(link / "precious", b""),
        lambda link, _: PhraseCache(link.parent, "voice").put("Hello.", [AudioChunk(b"\0\0", 16000)]),
        pull,
    ],
)
def test_a_link_leads_root_to_change_nothing_of_its_own(folders, tmp_path, work):
    service, roots = folders
    (service / FOLDER).symlink_to(roots)
    with suppress(PermissionError, EarshotError):
        work(service / FOLDER, tmp_path)
    assert {path.name: path.stat().st_size for path in roots.iterdir()} == {"precious": MOST_BYTES}


def test_a_link_leads_root_to_read_nothing_of_its_own(folders):
    service, roots = folders
    (service / "trace").symlink_to(roots / "precious")
    with pytest.raises(EarshotError, match="Permission denied"):
        traces.read(service / "trace")


def test_what_root_writes_there_is_the_services_and_root_is_itself_again(folders, tmp_path):
    service, roots = folders
    tmp_path.chmod(0o700)
    pull(service / "models", tmp_path)
    with PrivateFolder(service / "memory").locked(create=True):
        write_atomically(service / "memory/facts", b"")
    assert (service / "models/m/m.bin").read_bytes() == b"model"
    assert {(path.stat().st_uid, path.stat().st_gid) for path in service.rglob("*")} == {(SERVICE, SERVICE)}
    write_atomically(roots / "new", b"")
    assert (roots / "new").stat().st_uid == 0
