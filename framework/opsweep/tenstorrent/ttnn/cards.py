"""Which cards there are, and how one is reset. Nothing here opens a card.

A card goes by its logical id or PCI address, which `TT_VISIBLE_DEVICES` and `tt-smi -r` read alike.
A worker's device is one card, or several joined by `+`.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from opsweep.errors import InfrastructureError, InputError
from opsweep.tenstorrent.ttnn import simulator

RESET_ATTEMPTS = 3
_DEVICE_NODES = Path("/dev/tenstorrent")
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_CARD = re.compile(r"\d+|[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d", re.IGNORECASE)
_PLACEHOLDER = "{device}"
# While one card is being reset it is gone, and the others' ids shift.
_one_reset_at_a_time = threading.Lock()


def without_hardware() -> bool:
    return simulator.in_use() or bool(os.environ.get("TT_METAL_MOCK_CLUSTER_DESC_PATH"))


def installed() -> list[str]:
    """The PCI address of each card, by logical id. It is empty where the system doesn't tell."""
    nodes = list(_DEVICE_NODES.glob("[0-9]*"))
    links = _PCI_DEVICES.glob("*/tenstorrent/tenstorrent!*") if nodes else ()
    addresses = {link.name.partition("!")[2]: link.parent.parent.name for link in links}
    return sorted(addresses.get(node.name, "") for node in nodes)


def _logical_id(card: str, addresses: list[str]) -> int | None:
    if card.isdecimal():
        return int(card) if int(card) < len(addresses) else None
    return addresses.index(card) if card in addresses else None


def check_ids(cards: list[str]) -> None:
    """Where there is no card at all, opening one says so."""
    if without_hardware() or not (addresses := installed()):
        return
    ids = [_logical_id(card, addresses) for card in cards]
    if None in ids:
        listed = ", ".join(f"{at} ({each})" if each else str(at) for at, each in enumerate(addresses))
        raise InputError(f"this machine has no card {cards[ids.index(None)]}; it has {listed}")
    if len(set(ids)) < len(ids):
        raise InputError(f"{','.join(cards)} names one card twice")


def find_devices(chosen: str | None) -> list[str]:
    command = os.environ.get("TT_SMI_RESET_COMMAND", "").strip()
    _reset_timeout()
    # Such a command may reset any card, and with it another worker's vector.
    resets_blindly = bool(command) and not any(_PLACEHOLDER in word for word in _words(command))
    if chosen:
        devices = [device.strip().lower() for device in chosen.split(",")]
        cards = [card for device in devices for card in device.split("+")]
        if not all(map(_CARD.fullmatch, cards)) or len(set(cards)) < len(cards):
            raise InputError(f"--device takes distinct cards for ttnn, as in 0, 0,2 or 0+1, not {chosen!r}")
        if resets_blindly and len(devices) > 1:
            raise InputError(
                f"with several devices, TT_SMI_RESET_COMMAND must name its card as {_PLACEHOLDER}"
            )
        return devices
    cards = [card.strip() for card in os.environ.get("TT_VISIBLE_DEVICES", "").split(",") if card.strip()]
    if not cards and not without_hardware():
        cards = [str(card) for card in range(len(installed()))]
    # Without a card, opening the first one says so for each vector, and `--resume` can run them later.
    return ["+".join(cards)] if cards and resets_blindly else cards or ["0"]


def cards_of(device: str | None) -> list[str]:
    """A module with its own device fixture gets every chosen card; with none chosen, all there are."""
    return [card for each in find_devices(device) for card in each.split("+")]


def reset(cards: list[str], at_the_start: list[str]) -> None:
    """`at_the_start` is what `installed` gave before the worker began."""
    if simulator.in_use():
        return
    with _one_reset_at_a_time:
        _reset(cards, at_the_start)


def _check_still_there(cards: list[str], at_the_start: list[str]) -> None:
    """tt-smi resets all cards when no id matches, and once a card is gone, an id may mean another."""
    now = installed()
    for card in [] if without_hardware() else cards:
        shifted = card.isdecimal() and now != at_the_start
        if shifted or _logical_id(card, now) is None:
            why = "a card has left the bus, and the ids may have shifted" if shifted else "it is not there"
            raise InfrastructureError(f"card {card} is not reset: {why}")


def _reset(cards: list[str], at_the_start: list[str]) -> None:
    device, environment = ",".join(cards), dict(os.environ)
    if command := environment.get("TT_SMI_RESET_COMMAND", "").strip():
        words = [word.replace(_PLACEHOLDER, device) for word in _words(command)]
    elif without_hardware():
        return
    elif tool := shutil.which("tt-smi"):
        words = [tool, "-r", *cards]
        environment.pop("TT_VISIBLE_DEVICES", None)  # which would number the cards anew
    else:
        raise InfrastructureError(f"can't reset device {device}: install tt-smi, or set TT_SMI_RESET_COMMAND")
    for attempt in range(RESET_ATTEMPTS):
        time.sleep(attempt)
        if not command or _PLACEHOLDER in command:
            _check_still_there(cards, at_the_start)
        if (failure := _run(words, environment)) is None:
            return
    raise InfrastructureError(
        f"device {device} did not reset in {RESET_ATTEMPTS} attempts: `{shlex.join(words)}` {failure}"
    )


def _run(words: list[str], environment: dict[str, str]) -> str | None:
    """What went wrong, if anything."""
    # A file, not a pipe: what the tool leaves running could hold a pipe open for ever.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            tool = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            return f"would not start: {error.strerror}"
        try:
            status = tool.wait(_reset_timeout())
        except subprocess.TimeoutExpired:
            os.killpg(tool.pid, signal.SIGKILL)
            return f"took more than {_reset_timeout():g} s"
        output.seek(0)
        last_line = output.read().strip().rpartition("\n")[2][:300]
    return f"exited with status {status}: {last_line}".removesuffix(": ") if status else None


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise InputError(f"can't read TT_SMI_RESET_COMMAND: {error}") from None


def _reset_timeout() -> float:
    text = os.environ.get("OPSWEEP_RESET_TIMEOUT") or "120"
    if not re.fullmatch(r"\d+(\.\d+)?", text) or not float(text):
        raise InputError(f"OPSWEEP_RESET_TIMEOUT must be a positive number of seconds, not {text!r}")
    return float(text)
