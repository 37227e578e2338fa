"""The front door for notebooks: the extension, the cell hook and the magics."""
