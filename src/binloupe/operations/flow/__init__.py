"""The `dataflow` tool."""
