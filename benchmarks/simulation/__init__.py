"""A seeded simulation of the real policy code against simpler schedulers: `python -m benchmarks.simulation`."""
