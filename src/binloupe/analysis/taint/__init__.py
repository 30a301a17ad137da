"""Taint analysis across a program: a summary of each function, a search that joins them, and evidence for each path."""
