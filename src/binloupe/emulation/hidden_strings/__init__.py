"""Finds the strings that a program builds or decodes while it runs."""
