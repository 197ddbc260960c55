"""What the speaker remembers of its household."""
