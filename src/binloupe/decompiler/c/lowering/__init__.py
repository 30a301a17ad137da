"""Turns the machine's arithmetic into C that means the same. `operators.Lowering` has all of it."""
