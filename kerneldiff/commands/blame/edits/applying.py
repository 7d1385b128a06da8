"""Makes edits to a release."""

import re
from collections import defaultdict
from collections.abc import Iterable

from kerneldiff.commands.blame.edits.carrying import Carrier, Graft
from kerneldiff.commands.blame.edits.counterparts import Counterparts
from kerneldiff.commands.blame.edits.edit import Edit, towards
from kerneldiff.commands.blame.edits.statements import SourceStatement

Files = dict[str, bytes | None]  # None for a file to remove.


def graft_of(edit: Edit, base: int) -> Graft:
    return Graft(edit.sides[base], edit.sides[1 - base], towards(base, edit.renames))


def edited_files(releases: Counterparts, base: int, edits: Iterable[Edit]) -> Files:
    """The files that change when these edits are applied to the old side, or undone in the new."""
    carrier, grafts = Carrier(releases, base), [graft_of(edit, base) for edit in edits]
    for graft in grafts:
        carrier.supply(graft)
    placed = {(one.place.source.path, s) for one in grafts for s in one.donor.statements}
    grafts += [graft for key, graft in carrier.grafts.items() if key not in placed]
    by_file = defaultdict(list)
    for graft in grafts:
        by_file[graft.place.source].append(graft)
    files: Files = {path: releases.codes[1 - base].release.read(path) for path in carrier.files}
    for source, own in by_file.items():
        newline = b"\r\n" if source.lines and source.lines[0].endswith(b"\r\n") else b"\n"
        lines: list[bytes] = []
        done = 0
        for graft in sorted(own, key=_position):
            lines += source.lines[done : graft.place.start]
            if lines and not lines[-1].endswith((b"\n", b"\r")):
                lines[-1] += newline
            lines += [line + newline for line in _lines(graft, carrier, releases, base)]
            done = max(done, graft.place.end)
        files[source.path] = b"".join(lines + source.lines[done:])
    return files


def _position(graft: Graft) -> tuple[int, int, int, bool, int]:
    """At one line, what ends an inner block comes before what follows in an outer one."""
    depth = len(list(graft.place.parent.lineage()))
    is_import = any(one.imported for one in graft.donor.statements)
    elsewhere = graft.donor.source.path != graft.place.source.path
    later = elsewhere and not is_import
    return graft.place.start, graft.place.end, -depth, later, graft.donor.line


def _lines(graft: Graft, carrier: Carrier, releases: Counterparts, base: int) -> list[bytes]:
    donor, indent = graft.donor, graft.place.indent
    if not donor.statements:
        place = graft.place
        emptied = place.parent.kind != "module" and len(place.statements) == len(place.parent.body)
        return [indent + b"pass"] if emptied else []
    if donor.statements[0].imported:
        return [indent + _import(graft, donor.statements[0], carrier, releases, base).encode()]
    lines = [line.rstrip(b"\r\n") for line in donor.source.lines[donor.start : donor.end]]
    places = {place for one in donor.walk() for place in one.wording.places}
    for number, column, name in sorted(places, reverse=True):
        line, end = lines[number - donor.start], column + len(name.encode())
        if name in graft.renames and line[column:end] == name.encode():
            lines[number - donor.start] = line[:column] + graft.renames[name].encode() + line[end:]
    own = donor.indent
    lines = [indent + x[len(own) :] if x.strip() and x.startswith(own) else x for x in lines]
    if donor.statements[0].name and not graft.place.statements:
        return [*[b""] * (1 if indent else 2), *lines]
    return lines


def _import(
    graft: Graft, statement: SourceStatement, carrier: Carrier, releases: Counterparts, base: int
) -> str:
    """Spelled as the donor spells it, if that means the same module here."""
    assert statement.imported
    name, written, _ = statement.imported
    module, taken = carrier.origin(statement, graft.donor.source)
    if releases.codes[base].names.absolute(graft.place.source.path, written) == module:
        module = written
    name = graft.renames.get(name, name)
    if taken:
        return f"from {module} import {taken}" + f" as {name}" * (name != taken)
    return f"import {module}" + f" as {name}" * (not re.match(rf"{name}(\.|$)", module))
