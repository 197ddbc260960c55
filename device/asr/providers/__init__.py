"""One file for each recogniser in the settings."""
