"""Importing these registers their pages."""

from scheduler.admin import borrowed, installation, jobs, providers, runs

__all__ = ["borrowed", "installation", "jobs", "providers", "runs"]
