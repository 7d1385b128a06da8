"""Turns off a release's own autotuner, where its source shows how.

Timing candidates in an interpreter takes many times as long as the check, and lets chance choose
the kernel's configuration.
"""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

_TUNE = r"""["'](auto_?tune)["']"""
_SWITCH = re.compile(rf"""(?:getenv|environ\.get)\(\s*["'](\w+)["'],\s*(?:default=)?{_TUNE}""")
_CHOICES = re.compile(rf"Literal\[[^\]]*{_TUNE}[^\]]*\]")
_UNTIMED = re.compile(r"""["'](heuristics?|defaults?|off|none|disabled)["']""")


def untimed_policies(root: str) -> dict[str, str]:
    """Environment variables that default to autotuning, each with the other value that it takes."""
    switches: dict[str, str] = {}
    alternatives: dict[str, str] = {}
    for path in sorted(Path(root).rglob("*.py")):
        with contextlib.suppress(OSError):
            data = path.read_bytes()
            text = data.decode(errors="replace") if b"tune" in data else ""
            switches.update(_SWITCH.findall(text))
            for choices in _CHOICES.finditer(text):
                if other := _UNTIMED.search(choices[0]):
                    alternatives.setdefault(choices[1], other[1])
    return {name: alternatives[word] for name, word in switches.items() if word in alternatives}
