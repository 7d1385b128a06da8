"""Files to a release: its metadata, and the folders that it is imported from."""

import re
from collections.abc import Callable, Mapping

from kerneldiff.sources.release.metadata import Metadata, read_metadata
from kerneldiff.sources.release.model import Release
from kerneldiff.support import safe_path

_CONVENTIONAL = ("src", "python", "lib")
_ASIDE = re.compile(
    r"(^|/)(tests?|testing|examples?|docs?|bench\w*|build|_?vendor\w*|(third|3rd)[_-]?party|\.[^/]*)/"
)
_SAMPLED_FILES = 8


def assemble(
    files: Mapping[str, str],
    load: Callable[[str], bytes],
    name: str,
    metadata: Metadata | None = None,
) -> Release:
    """`name` is the name and the version of a release that declares none."""
    metadata = metadata or read_metadata(files, load)
    return Release(
        name=metadata.name or name,
        version=metadata.version or name,
        packaged_version=metadata.version,
        files=files,
        load=load,
        import_roots=_import_roots(files, load, metadata),
        requires=metadata.requires or (),
        requires_python=metadata.requires_python,
    )


def _import_roots(
    files: Mapping[str, str], load: Callable[[str], bytes], metadata: Metadata
) -> tuple[str, ...]:
    modules = [path for path in files if path.endswith(".py")]
    folders = {path.rpartition("/")[0] for path in modules}

    def holds_code(root: str) -> bool:
        return any(folder == root or folder.startswith(f"{root}/") for folder in folders)

    declared = [root for root in map(safe_path, metadata.package_folders) if root]
    roots = [root for root in declared if holds_code(root)]
    for root in _CONVENTIONAL:
        inside = [path for path in modules if path.startswith(f"{root}/")]
        if (
            inside
            and f"{root}/__init__.py" not in files
            and not _imports(root, inside, files, load)
        ):
            roots.append(root)

    # In a repository a package may sit anywhere. It is top-level if it imports itself by name.
    project = re.sub(r"[-.]", "_", metadata.name or "").lower()
    if not roots and f"{project}/__init__.py" not in files:
        for package in _outermost_packages(modules):
            root, _, name = package.rpartition("/")
            if root and root not in roots and not _ASIDE.search(f"{package}/"):
                inside = [path for path in modules if path.startswith(f"{package}/")]
                if name not in folders and _imports(name, inside, files, load):
                    roots.append(root)
    first = [root for root in roots if root in (*declared, *_CONVENTIONAL)]
    return tuple(dict.fromkeys((*first, "", *roots)))


def _outermost_packages(modules: list[str]) -> list[str]:
    """One for each name: the copy nearest to the root."""
    packages = {path.rpartition("/")[0] for path in modules if path.endswith("/__init__.py")}
    by_name: dict[str, str] = {}
    for package in sorted(packages, key=lambda path: (path.count("/"), path)):
        parts = package.split("/")
        if not any("/".join(parts[:depth]) in packages for depth in range(1, len(parts))):
            by_name.setdefault(parts[-1], package)
    return list(by_name.values())


def _imports(
    name: str, paths: list[str], files: Mapping[str, str], load: Callable[[str], bytes]
) -> bool:
    """Whether a sample of these files imports from the top-level package `name`."""
    word = re.escape(name.encode(errors="replace"))
    pattern = re.compile(rb"(?m)^[ \t]*(from %b[. ]|import %b\.)" % (word, word))
    sample = sorted(paths, key=lambda path: (path.count("/"), path))[:_SAMPLED_FILES]
    return any(pattern.search(load(files[path])) for path in sample)
