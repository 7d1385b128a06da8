"""The packages in fixtures/. Each version's folder holds only what differs from the one before."""

from pathlib import Path

from packaging.version import Version

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"


def fixture_versions(name):
    return sorted((p.name for p in (FIXTURES / name).iterdir() if p.is_dir()), key=Version)


def fixture_files(name, version):
    versions = fixture_versions(name)
    files = {}
    for layer in versions[: versions.index(version) + 1]:
        root = FIXTURES / name / layer
        for path in sorted(root.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                files[path.relative_to(root).as_posix()] = path.read_bytes()
    return files


def write_files(folder, files):
    """Write a mapping of paths to text or bytes, and return the folder."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
