"""Stands in for the package of this name, under `binloupe-shield-python` only."""
