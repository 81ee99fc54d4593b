class Busy(Exception):
    """There is no room for another script now."""


class SandboxUnavailable(Exception):
    """No worker can be started."""
