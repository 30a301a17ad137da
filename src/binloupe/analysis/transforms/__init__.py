"""Decoding bytes, and finding what is embedded in them. This runs in a worker."""
