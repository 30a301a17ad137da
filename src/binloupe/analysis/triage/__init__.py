"""Findings about a program, each with its evidence."""
