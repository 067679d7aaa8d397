"""Pure decisions: each takes the time and a random source, and returns a value with its reason."""
