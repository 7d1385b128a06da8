"""A worker's first lines, run as a script: `boot.py supervise|serve PLAN`.

It loads this folder as a package of its own, because kerneldiff is not installed where a
release runs, and the folder that holds it must not be on the release's path.
"""

import importlib
import importlib.util
import json
import os
import sys

PACKAGE = "kerneldiff_worker"


def main() -> None:
    role, plan = sys.argv[1], json.loads(sys.argv[2])
    initial = os.path.join(os.path.dirname(__file__), "__init__.py")  # noqa: PTH118, PTH120
    spec = importlib.util.spec_from_file_location(PACKAGE, initial)
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    if role == "supervise":
        importlib.import_module(f"{PACKAGE}.supervisor").supervise(plan)
        return

    importlib.import_module(f"{PACKAGE}.bytecode").compile_through(*map(int, sys.argv[3:]))
    del sys.path[0]  # This folder.
    del sys.argv[1:]  # Some releases parse it on import.
    import site

    for folder in plan["site_folders"]:
        site.addsitedir(folder)
    importlib.import_module(f"{PACKAGE}.serve").serve(plan)


if __name__ == "__main__":
    main()
