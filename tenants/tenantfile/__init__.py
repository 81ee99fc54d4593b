"""A tenant as a YAML or JSON file: read it, apply it, export it."""
