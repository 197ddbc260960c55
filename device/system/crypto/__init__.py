"""Signatures and sealed secrets. libsodium loads at first use: most speakers never need it."""
