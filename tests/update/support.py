"""Small releases, really signed, and an installed Earshot in a temporary folder."""

import hashlib
import io
import zipfile

import msgspec

from device.system.crypto import new_signing_key, public_key
from device.update.layout import InstallLayout
from device.update.release import Manifest, this_platform, write_head

KEY = new_signing_key()
PUBLIC = public_key(KEY)
NEW = "900.0.0"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def release(version=NEW, key=KEY, wheels=None, **changes):
    body = zipped(wheels or {"a-1-py3-none-any.whl": bytes(range(256)) * 800})
    manifest = Manifest(1, version, this_platform(), len(body), hashlib.sha256(body).hexdigest(), len(body))
    return write_head(msgspec.structs.replace(manifest, **changes), key) + body


def layout_in(root):
    return InstallLayout(root / "opt", root / "state", root / "etc/config.toml", root / "etc/keys.json")


def installed(root, version="0.1.0"):
    layout = layout_in(root)
    for folder in (layout.releases / version, layout.state, layout.config.parent):
        folder.mkdir(0o755, parents=True)
    (layout.releases / version / "whole").write_text(version)
    layout.current.symlink_to(f"releases/{version}")
    layout.config.write_text(
        f'[fleet]\nkeys = ["{PUBLIC}"]\n[update]\nidle_s = 2\nhealthy_within_s = 20\nsteady_s = 5\n'
    )
    layout.config.chmod(0o640)
    return layout
