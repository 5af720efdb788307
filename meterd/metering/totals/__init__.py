"""Volume and energy, integrated into totalisers and period records."""
