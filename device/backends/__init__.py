"""Backends turn a question into sound. The runtime knows only the protocol in `base`."""
