"""Pseudocode from angr, one function at a time. `decompiler` is the way in."""
