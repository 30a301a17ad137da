"""The `capabilities` tool, and installing its rules."""
