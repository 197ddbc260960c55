"""What the device can do, whoever asks."""
