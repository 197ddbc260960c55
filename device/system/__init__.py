"""The operating system and the network. Nothing here knows about conversations."""
