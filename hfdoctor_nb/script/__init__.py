"""The front doors for programs: `hfdoctor run`, `hfdoctor.watch()`, and processes that they fork."""
