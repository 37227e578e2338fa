"""Running a batch again to find the op that refuses it, and where the refused value came from."""
