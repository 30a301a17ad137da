"""The parts of each format that loading does not need, read when someone asks."""
