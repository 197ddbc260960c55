"""The ways into a running speaker: the control socket, MQTT and buttons."""
