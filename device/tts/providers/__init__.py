"""One file for each voice in the settings."""
