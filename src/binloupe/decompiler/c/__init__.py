"""From values in blocks to C: variables, types, nested statements and text."""
