"""Modbus TCP and RTU, as a master that only reads."""
