"""The corpus index: what many files hold, searchable in one SQLite database."""
