"""Keeps what happened, and tells people."""
