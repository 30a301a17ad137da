"""Which values each call takes and gives, and those of the function itself."""
