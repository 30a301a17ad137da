"""Capabilities: rules in capa's format, matched against the index."""
