"""What the speaker and the fleet manager share of MQTT."""
