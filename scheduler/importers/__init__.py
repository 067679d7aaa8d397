"""Brings in jobs from other schedulers."""
