import os
import socket

from device.system.board import process as systemd


def test_notices_reach_the_socket_and_its_loss_is_harmless(monkeypatch):
    name = f"earshot-test-{os.urandom(8).hex()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        systemd.notify("READY=1")
        systemd.notify("WATCHDOG=1")
        systemd.notify("STOPPING=1")
        assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"STOPPING=1"]
    systemd.notify("WATCHDOG=1")
