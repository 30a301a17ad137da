"""Emulation on Unicorn. Emulated code reaches nothing outside its own memory."""
