"""Thin wrappers around optional engines. Only workers import them."""
