"""Microsoft's program databases."""
