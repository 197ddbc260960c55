"""What earshot-update.service runs. Not through `earshot`, which loads settings that the daemon writes."""

import logging
import os
import signal
import sys

from device import __version__
from device.messages.errors import EarshotError
from device.system.crypto import new_signing_key, public_key, sign, verify
from device.update.daemon_client import DaemonClient
from device.update.layout import InstallLayout
from device.update.updater import Updater


def main() -> int:
    if sys.argv[1:] == ["--self-test"]:  # called by earlier releases, so it must stay
        key = new_signing_key()
        print(verify("release", sign("release", __version__.encode(), key), [public_key(key)]).decode())
        return 0
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that a trial is rolled back on the way out
    os.umask(0o022)
    layout = InstallLayout()
    try:
        Updater(layout, DaemonClient(layout.state)).run()
    except (OSError, EarshotError) as error:
        logging.error("Cannot finish the update: %s", error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
