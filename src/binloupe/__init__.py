"""A headless workbench for analysing binaries."""

__version__ = "0.1.0"
