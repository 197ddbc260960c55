"""What the speaker knows of its own health, and how it recovers."""
