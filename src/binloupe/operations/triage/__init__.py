"""The `triage` tool."""
