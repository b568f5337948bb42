"""From flags and YAML files to cases."""
