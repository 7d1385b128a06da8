"""Real fix commits, taken by a rule that does not ask whether kerneldiff finds them."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from accuracy.trial import Half, Sort, Trial

MOST_FILES = 2
MOST_LINES = 60
_FIX = re.compile(r"\b(bug)?fix", re.IGNORECASE)
_TEST = re.compile(r"(^|/)tests?/.*\.py$|_test\.py$")
_NEW_TEST = re.compile(r"^\+\s*def test", re.MULTILINE)
_OTHER_HARDWARE = re.compile(r"backends/|ascend|npu|tilelang|cutile|cute|gluon")


@dataclass(frozen=True)
class Repository:
    package: str
    half: Half
    framework: str
    url: str
    head: str
    kernels: tuple[str, ...]  # Folders.
    count: int

    def clone(self, folder: Path) -> Path:
        clone = folder / self.url.rpartition("/")[2]
        if not clone.exists():
            subprocess.run(["git", "clone", "-q", "--no-checkout", self.url, clone], check=True)
        return clone.resolve()


REPOSITORIES = (
    Repository(
        "optax", Half.TUNING, "JAX", "https://github.com/google-deepmind/optax",
        "2edbcbe2390da13983b92cbef94ac0460ecde1c5", ("optax/",), 8,
    ),
    Repository(
        "fla-core", Half.MEASURED, "Triton", "https://github.com/fla-org/flash-linear-attention",
        "bc3b101dcb713ddc5bd8924b66754eb68b5ccf89", ("fla/modules/", "fla/ops/"), 16,
    ),
    Repository(
        "liger-kernel", Half.TUNING, "Triton", "https://github.com/linkedin/Liger-Kernel",
        "ead96b618e5c67bddc6a6e9bcb99bfe6b5ab661c",
        ("src/liger_kernel/ops/", "src/liger_kernel/chunked_loss/"), 8,
    ),
)  # fmt: skip


def fixes(repository: Repository, clone: Path) -> list[Trial]:
    return list(islice(_newest_first(repository, clone), repository.count))


def _newest_first(repository: Repository, clone: Path) -> Iterator[Trial]:
    log = _git(clone, "log", "--no-merges", "--format=%H %s", repository.head)
    for commit, _, subject in (line.partition(" ") for line in log.splitlines()):
        if _FIX.search(subject) and _qualifies(repository, clone, commit):
            yield Trial(
                id=f"{repository.package}-fix-{commit[:8]}",
                sort=Sort.FIX,
                half=repository.half,
                package=repository.package,
                framework=repository.framework,
                kind="fix",
                summary=subject,
                sources=(str(clone), _git(clone, "rev-parse", f"{commit}^").strip(), commit),
            )


def _qualifies(repository: Repository, clone: Path, commit: str) -> bool:
    """A small change to kernels alone, with a new test function."""
    compare = ("diff-tree", "-r", "--no-commit-id", "--no-renames", commit)
    rows = [row.split("\t") for row in _git(clone, *compare, "--numstat").splitlines()]
    sizes = {path: int(added) + int(cut) for added, cut, path in rows if path.endswith(".py")}
    tests = [path for path in sizes if _TEST.search(path)]
    code = [path for path in sizes if path not in tests]
    return (
        bool(tests)
        and 0 < len(code) <= MOST_FILES
        and sum(sizes[path] for path in code) <= MOST_LINES
        and all(path.startswith(repository.kernels) for path in code)
        and not any(_OTHER_HARDWARE.search(path) for path in code)
        and bool(_NEW_TEST.search(_git(clone, *compare, "--patch", "--", *tests)))
    )


def _git(clone: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", clone, *arguments], stdout=subprocess.PIPE, check=True)
    return done.stdout.decode(errors="replace")
