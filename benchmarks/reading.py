"""`--static` on published sdists that lie on the local disk."""

import difflib
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import NEWEST_EJKERNEL, diffoscope, ejkernel_versions, sdists
from benchmarks.measuring import PEERS, Bench, Cost
from benchmarks.table import Row

_UNPACKING = "unpacking and hashing"


def static_pair(bench: Bench) -> Iterator[Row]:
    pair, program = sdists("ejkernel", "0.0.76", "0.0.78"), diffoscope(bench)
    ours, theirs = bench.in_turns(
        lambda: bench.kerneldiff("diff", *pair, "--static"),
        lambda: bench.command(program, *pair, codes=(1,)),
    )
    yield Row("`diff --static`, ejkernel 0.0.76 to 0.0.78", ours, "diffoscope", theirs)


def large_package(bench: Bench) -> Iterator[Row]:
    old, new = sdists("transformers", "5.16.1", "5.17.0")
    patch = _one_edit(new, bench.scratch / "one-edit.patch")
    whole, both, small, one = bench.in_turns(
        lambda: bench.kerneldiff("diff", old, new, "--static"),
        lambda: _unpack(bench, old, new),
        lambda: bench.kerneldiff("diff", new, "--patch", patch, "--static"),
        lambda: _unpack(bench, new),
    )
    yield Row("`diff --static`, transformers 5.16.1 to 5.17.0", whole, _UNPACKING, both)
    yield Row("`diff --static`, one line of transformers 5.17.0", small, _UNPACKING, one)


def static_history(bench: Bench) -> Iterator[Row]:
    files = sdists("ejkernel", *ejkernel_versions())
    span = ("--to", NEWEST_EJKERNEL, "--find-links", files[0].parent)
    ours, theirs = bench.in_turns(
        lambda: bench.kerneldiff("history", "ejkernel", "--static", *span, PIP_NO_INDEX="1"),
        lambda: _unpack(bench, *files),
    )
    yield Row(f"`history --static`, {len(files)} ejkernel sdists", ours, _UNPACKING, theirs)


def _unpack(bench: Bench, *archives: Path) -> Cost:
    return bench.command(sys.executable, PEERS / "unpack_and_hash.py", *archives)


def _one_edit(archive: Path, patch: Path) -> Path:
    """Writes a patch that narrows one cast."""
    path = "src/transformers/models/llama/modeling_llama.py"
    with tarfile.open(archive) as files:
        member = files.extractfile(f"{archive.name.removesuffix('.tar.gz')}/{path}")
        assert member
        old = member.read().decode()
    new = old.replace(".to(torch.float32)", ".to(torch.float16)", 1)
    before, after = (text.splitlines(keepends=True) for text in (old, new))
    lines = difflib.unified_diff(before, after, f"a/{path}", f"b/{path}")
    patch.write_text("".join(lines), "utf-8")
    return patch
