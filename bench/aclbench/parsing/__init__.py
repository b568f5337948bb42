"""Values as people type them, in flags and in YAML."""
