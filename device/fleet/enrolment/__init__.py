"""Giving each speaker its identity and its place on the broker."""
