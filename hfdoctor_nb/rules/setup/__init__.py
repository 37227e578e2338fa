"""Faults that raise the same error on every device."""
