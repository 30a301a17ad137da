"""Heavy analysis libraries, one folder each. Only worker processes import them."""
