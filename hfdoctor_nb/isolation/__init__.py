"""Running the user's code so that their process cannot tell: in a forked child, which hands back plain data."""
