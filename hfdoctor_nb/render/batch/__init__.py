"""Turns a recorded batch into a bounded picture of one of its rows."""
