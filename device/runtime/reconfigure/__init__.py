"""Changing the settings of a running speaker."""
