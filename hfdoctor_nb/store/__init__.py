"""Reports on disk: files to share, and the last report, which outlives the kernel."""
