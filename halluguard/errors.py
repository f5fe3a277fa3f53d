"""Every error that halluguard raises. Each message names the cause and the fix."""


class HalluguardError(Exception):
    """Base of every error of ours."""


class InputError(HalluguardError, ValueError):
    """An argument, a row or a file cannot be used as given."""


class ModelError(HalluguardError):
    """A model could not be loaded or run."""
