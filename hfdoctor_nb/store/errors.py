"""The one error that the store raises."""


class ReportFileError(Exception):
    """A report could not be written or opened. The message is one line that names the cause."""
