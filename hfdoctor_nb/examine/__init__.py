"""From evidence to a report: running the rules, proving their fixes, and laying out the exhibits."""
