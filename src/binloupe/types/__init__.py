"""C declarations: reading them, laying them out and writing them back."""
