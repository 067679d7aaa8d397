"""Jobs, providers and settings as a YAML file."""
