"""The `emulate` tool."""
