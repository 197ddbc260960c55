"""The host: GPIO, systemd, logs, temperature and memory."""
