"""Where values come from and where they go, worked out on the statements of pseudocode."""
