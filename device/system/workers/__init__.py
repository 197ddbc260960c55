"""Supervised threads and child processes."""
