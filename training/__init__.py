"""Trains the shield's classifiers: `python -m training DATA`."""
