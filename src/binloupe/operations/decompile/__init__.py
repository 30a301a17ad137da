"""The `decompile` tool."""
