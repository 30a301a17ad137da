"""The Keystone assembler, an optional extra."""
