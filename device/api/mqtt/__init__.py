"""The speaker's side of MQTT: health, turns, commands and pushed settings."""
