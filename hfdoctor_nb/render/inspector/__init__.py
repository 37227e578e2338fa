"""The live widget. Each view is a file; `shell` holds them together and `controls` makes their widgets."""
