"""`--old-with` and `--new-with`: requirements that one side runs with, whatever it declares."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from kerneldiff.errors import InputError
from kerneldiff.options import Options
from kerneldiff.sources.release.model import Release
from kerneldiff.sources.release.requirements import parse_requirement
from kerneldiff.support import redact


def toolchains(options: Options) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The old side's and the new side's, normalised."""
    if options.python and (options.old_with or options.new_with):
        raise InputError("--old-with and --new-with choose packages, so they exclude --python")
    return _parsed(options.old_with, "--old-with"), _parsed(options.new_with, "--new-with")


def with_toolchains(old: Release, new: Release, options: Options) -> tuple[Release, Release]:
    before, after = toolchains(options)
    old, new = replace(old, run_with=before), replace(new, run_with=after)
    if old.version == new.version and before != after:
        return _labelled(old), _labelled(new)
    return old, new


def _labelled(release: Release) -> Release:
    label = f" with {', '.join(release.run_with)}" if release.run_with else ""
    return replace(release, version=release.version + label)


def _parsed(texts: Sequence[str], flag: str) -> tuple[str, ...]:
    found = []
    for text in texts:
        requirement = parse_requirement(text)
        if requirement is None or requirement.url or requirement.marker:
            raise InputError(f"{flag} takes a requirement such as jax==0.9.2, not {redact(text)!r}")
        requirement.name = canonicalize_name(requirement.name)
        found.append(str(requirement))
    return tuple(sorted(found))
