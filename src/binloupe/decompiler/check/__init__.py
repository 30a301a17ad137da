"""Runs the C and the instructions from the same made-up states, and compares what they do."""
