"""The `inspect` tool."""
