"""Changing a program: in binloupe, and then as a new file."""
