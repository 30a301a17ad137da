"""Runs parsers and engines in processes that can be limited and killed."""
