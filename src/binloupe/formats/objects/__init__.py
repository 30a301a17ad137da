"""Links an object file or a kernel module just enough to read it.

Each symbol that it lacks gets a slot and a stub after its sections, so that the rest of binloupe sees the same
shape as in a linked program.
"""
