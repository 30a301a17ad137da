"""Searches of a whole program for one kind of evidence each. They run in a worker."""
