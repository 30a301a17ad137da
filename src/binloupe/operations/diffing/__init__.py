"""Comparing two builds."""
