"""Symbolic execution. The IR gives the meaning of instructions, and z3 solves. The process around them is the
emulator's, so that a path sees the same memory and the same library as its replay does."""
