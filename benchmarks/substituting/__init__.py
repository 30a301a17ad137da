"""Puts compiled pseudocode in the place of a real program's functions, and runs that program's own tests."""
