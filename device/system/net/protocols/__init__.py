"""Vendors' wire formats that a recogniser and a voice share."""
