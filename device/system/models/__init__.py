"""Downloading, verifying and finding models."""
