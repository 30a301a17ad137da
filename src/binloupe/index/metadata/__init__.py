"""Names from the records that a language's run time needs, and that stripping therefore leaves."""
