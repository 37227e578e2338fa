"""Reading every row of a dataset, to find all that share a fault."""
