"""One file for each fault: its reference page, its check and its fixes. docs/architecture.md says how to add one."""
