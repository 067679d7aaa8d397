"""Drives real processes through seeded faults, and checks that no period is lost, doubled or left open."""
