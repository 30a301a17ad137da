"""Naming library functions by FLIRT signatures, on python-flirt."""
