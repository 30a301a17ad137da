"""YARA-X."""
