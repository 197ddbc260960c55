"""The checks behind `earshot doctor`."""
