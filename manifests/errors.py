"""The error that manifest readers raise for what the user must put right."""

from ..redaction import RedactedError


class ManifestError(RedactedError, ValueError):
    """A source or manifest cannot be read. The message names the file and the cause."""
