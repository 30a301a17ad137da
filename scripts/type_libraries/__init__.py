"""Generates the type libraries from public headers and metadata."""
