"""Traces of turns: their format, storage and replay."""
