"""Symbolic execution. angr gives the meaning of instructions and the solver; the process around them is the
emulator's, so that a path sees the same memory and the same library as its replay does."""
