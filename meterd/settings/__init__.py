"""What all settings share: the base model, the TOML reader, and values with units."""
