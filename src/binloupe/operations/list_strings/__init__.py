"""The `list_strings` tool."""
