"""The parts of distil_head.py."""


class DistilError(Exception):
    """A fault that the user can mend, so it is shown without a traceback."""
