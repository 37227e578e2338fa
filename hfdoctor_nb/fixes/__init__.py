"""Writing fixes in the user's own names, trying them on throwaway copies, and applying them safely."""
