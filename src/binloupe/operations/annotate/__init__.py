"""Annotating: one module for each family of edits."""
