"""From an image to its index: functions, blocks, references and strings."""
