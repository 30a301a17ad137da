"""The tools of ida-pro-mcp's headless server, over binloupe's operations."""
