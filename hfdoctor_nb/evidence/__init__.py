"""What the rules judge: the error, the replays, the scans, and each fault traced to its rows."""
