"""The `einsmith` command."""
