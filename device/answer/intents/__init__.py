"""Offline commands: sentence templates, and matching a transcript against them."""
