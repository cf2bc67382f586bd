"""The errors that opsweep raises on purpose. The CLI turns each into one line and an exit status."""

from collections.abc import Iterable

from opsweep.credentials import hide_secrets


class OpsweepError(Exception):
    """A problem that the message fully explains, so no traceback is needed."""

    exit_status = 2

    def __str__(self) -> str:
        """A message may quote anything: an argument, a file, or what a module raised."""
        return hide_secrets(super().__str__())


class InputError(OpsweepError, ValueError):
    """A module, file, option or value that the user supplied is wrong."""


class InfrastructureError(OpsweepError):
    """A store, device or cluster failed. Neither the op nor the input is at fault."""

    exit_status = 3


class ConfigurationError(InfrastructureError):
    """A backend is not set up to work here. Neither another try nor a reset would mend that."""


class Unsupported(OpsweepError):
    """The backend can't do this combination. The vector becomes NOT_RUN with the reason."""


def unknown(what: str, name: object, valid: Iterable[str], where: str = "") -> InputError:
    """The error for a name that isn't among the valid ones, with the nearest of them."""
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in sorted(valid)}
    message = f"unknown {what} {name!r}" + (f" {where}" if where else "")
    if near := get_close_matches(str(name).lower(), by_lower, n=1):
        message += f"; did you mean {by_lower[near[0]]!r}?"
    elif 0 < len(by_lower) <= 16:
        message += f"; choose from {', '.join(by_lower.values())}"
    return InputError(message)
