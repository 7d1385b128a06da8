"""Which edits are planted. It depends on the seed and the sources, and never on kerneldiff."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from accuracy.edits.harmless import HARMLESS
from accuracy.edits.numerical import NUMERICAL
from accuracy.edits.operator import Edit, Operator, propose
from accuracy.edits.plain import PLAIN
from accuracy.edits.sites import File, sites
from accuracy.packages import Package
from accuracy.trial import Sort, Trial

OPERATORS = {Sort.HARMFUL: [*NUMERICAL, *PLAIN], Sort.HARMLESS: [*HARMLESS]}
# Rounds by batch. A round plants one edit of each sort in each package.
ROUNDS = {1: 16}
# How often a kind is drawn, against 1 for the others. Most real bugs are plain slips.
WEIGHTS = {"algebra": 4, "indexing": 3, "condition": 3, "cast": 2, "mask": 2, "rounding": 2}


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()


def draw(
    files: Mapping[Package, Sequence[File]],
    seed: int,
    operators: Mapping[Sort, Sequence[Operator]] = OPERATORS,
    rounds: Mapping[int, int] = ROUNDS,
) -> Iterator[list[Trial]]:
    """Each round's trials. A batch does not see the operators or packages of later ones."""
    places = {package: [s for file in files[package] for s in sites(file)] for package in files}
    taken: set[tuple[object, ...]] = set()
    for batch, count in sorted(rounds.items()):
        packages = [package for package in files if package.batch <= batch]
        pools = {}
        for sort, known in operators.items():
            usable = [operator for operator in known if operator.batch <= batch]
            for package in packages:
                pools[package, sort] = [e for s in places[package] for e in propose(usable, s)]
        used: Counter[tuple[object, ...]] = Counter()
        for number in range(count):
            trials = []
            for turn in (0, 1):
                for position, package in enumerate(packages):
                    sort = (Sort.HARMFUL, Sort.HARMLESS)[(turn + position // 2) % 2]
                    pool = [e for e in pools[package, sort] if _spot(sort, e) not in taken]
                    if pool:
                        edit = _choose(pool, used, package, digest(seed, batch, number, sort))
                        taken.add(_spot(sort, edit))
                        trials.append(_trial(package, sort, edit))
            yield trials


def _spot(sort: Sort, edit: Edit) -> tuple[object, ...]:
    """A statement is edited once for each sort."""
    return sort, edit.site.file.path, edit.site.statement.lineno


def _choose(
    pool: list[Edit], used: Counter[tuple[object, ...]], package: Package, salt: str
) -> Edit:
    """The kind that this half has least of, then its least used operator, then any site."""

    def turn(key: str) -> tuple[float, str]:
        share = (used[package.half, key] + 0.5) / WEIGHTS.get(key, 1)
        return share, digest(salt, package.name, key)

    kind = min({edit.operator.kind for edit in pool}, key=turn)
    name = min({edit.operator.name for edit in pool if edit.operator.kind == kind}, key=turn)
    used.update([(package.half, kind), (package.half, name)])
    return min(
        (edit for edit in pool if edit.operator.name == name),
        key=lambda edit: digest(salt, edit.site.file.path, edit.site.file.span(edit.site.node)),
    )


def _trial(package: Package, sort: Sort, edit: Edit) -> Trial:
    site, patch, lines = edit.site, edit.patch(), edit.lines()
    places = ["backward" if site.is_backward else "forward"]
    if site.in_branch:
        places.append("in a branch")
    return Trial(
        id=f"{package.name}-{digest(package.version, patch)[:8]}",
        sort=sort,
        half=package.half,
        package=package.name,
        framework=package.framework,
        kind=edit.operator.kind,
        summary=f"{edit.operator.name} in {site.name}, {site.file.path}:{lines[0]}",
        sources=(f"{package.name}=={package.version}",),
        patch=patch,
        path=site.file.path,
        lines=lines,
        places=tuple(places),
    )
