"""What binloupe keeps on disk."""
