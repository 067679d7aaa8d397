"""Decides when and whether."""
