"""Programs that make the files which are committed."""
