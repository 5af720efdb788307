"""The messages that subscribers are written against. Keys carry their unit; unknown is null."""
