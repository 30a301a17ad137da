"""The `search_corpus` tool."""
