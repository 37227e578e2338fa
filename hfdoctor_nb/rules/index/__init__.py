"""Faults that end in a device-side assert."""
