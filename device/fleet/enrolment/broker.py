"""What Mosquitto needs to serve a fleet: its settings, the passwords and the ACL."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from device.system.mqtt.messages import DEVICE_READS, DEVICE_WRITES

MANAGER, MONITOR, HOME_ASSISTANT = ROLES = ("earshot-manager", "earshot-monitor", "homeassistant")
INSTALLED_AT = "/etc/mosquitto/earshot"
_ITERATIONS = 101  # as mosquitto_passwd. The passwords are random, so more would only slow each login.
_OWN = "\n".join(
    f"pattern {access} earshot/%u/{leaf}"
    for access, leaves in (("write", DEVICE_WRITES), ("read", DEVICE_READS))
    for leaf in leaves
)

# Patterns, not a block for each device: Mosquitto searches its users one by one at every login.
_ACL = f"""\
# Written by `earshot fleet enroll`, format 1. Put rules of your own in extra.acl, beside fleet.json.

# A speaker logs in under its id. It reports only as itself, and can command nobody.
{_OWN}
pattern write homeassistant/device/%u/config
# Mosquitto warns that these two have no %u. They are meant for everyone.
pattern read earshot-group/+/cmd
pattern read homeassistant/status

user {MANAGER}
topic readwrite earshot/#
topic write earshot-group/+/cmd
topic readwrite homeassistant/device/+/config

user {MONITOR}
topic read earshot/+/status
topic read earshot/+/health
# The patterns hold for every login, so they are taken back.
topic deny earshot/{MONITOR}/#
topic deny earshot-group/#
topic deny homeassistant/#

user {HOME_ASSISTANT}
topic readwrite homeassistant/#
topic read earshot/#
topic write earshot/+/cmd
topic write earshot/+/help/ack
topic write earshot-group/+/cmd
"""


def acl(retired: Iterable[str] = (), extra: str = "") -> str:
    """Denying the retired also stops their last wills, and any client certificate that they hold."""
    blocks = [_ACL, extra.strip() + "\n"] if extra.strip() else [_ACL]
    return "\n".join(blocks + [f"user {name}\ntopic deny #\n" for name in retired])


def passwords(logins: Mapping[str, str]) -> str:
    """In mosquitto_passwd's format. Calling that once a device would rewrite the file each time."""
    lines = []
    for user, password in logins.items():
        # Unique to the login, yet the same at each run, so that an unchanged fleet gives an unchanged file.
        salt = hashlib.sha256(f"{user}:{password}".encode()).digest()[:12]
        digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ITERATIONS)
        encoded = (base64.b64encode(part).decode() for part in (salt, digest))
        lines.append(f"{user}:$7${_ITERATIONS}${'$'.join(encoded)}\n")
    return "".join(lines)


def config(url: str, devices: int, folder: str = INSTALLED_AT) -> str:
    parts = urlsplit(url)
    tls = parts.scheme == "mqtts"
    local = " 127.0.0.1" if parts.hostname in ("127.0.0.1", "localhost") else ""
    lines = [
        "# Written by `earshot fleet enroll`, format 1. For /etc/mosquitto/conf.d/.",
        f"listener {parts.port or (8883 if tls else 1883)}{local}",
        *([f"certfile {folder}/server.pem", f"keyfile {folder}/server.key"] if tls else []),
        "allow_anonymous false",
        f"password_file {folder}/passwords",
        f"acl_file {folder}/acl",
        "# Hides what a retired speaker has left behind. It is not the default in every release.",
        "check_retain_source true",
        "max_packet_size 300000",
        "set_tcp_nodelay true",
        "# A new subscriber gets every speaker's retained messages at once. What does not fit is dropped.",
        f"max_queued_messages {max(50_000, 5 * devices)}",
        "# Wanted settings wait here for speakers that are offline. Debian's own file says where.",
        "persistence true",
        "autosave_interval 60",
    ]
    return "\n".join(lines) + "\n"
