"""The typed config, the YAML that fills it, and the registry of the components that it names."""
