"""The `graph` tool."""
