"""Releases of one small module. Those that need no gradient use NumPy, which starts at once."""

import textwrap

from tests.support.fixtures import write_files

_IMPORTS = {
    "torch.": "import os\nimport time\nimport torch\n",
    "jnp.": "import os\nimport jax\nimport jax.numpy as jnp\n",
    "jax.": "import os\nimport jax\nimport jax.numpy as jnp\n",
    "": "import os\nimport time\nimport numpy as np\n",
}


def with_imports(source):
    """Three lines of them."""
    return next(text for sign, text in _IMPORTS.items() if sign in source) + textwrap.dedent(source)


def write_pair(folder, source, *edits, **others):
    """`edits` are texts, each followed by its replacement. `others` are modules of both."""
    old = new = with_imports(source)
    for before, after in zip(edits[::2], edits[1::2], strict=True):
        assert before in new
        new = new.replace(before, after)
    shared = {f"{name}.py": text for name, text in others.items()}
    return [
        write_files(folder / name, {"kernels.py": text, **shared})
        for name, text in (("old", old), ("new", new))
    ]


def findings(report, dtype="float32"):
    found = (d for d in report.divergences if d.dtype == dtype and d.verdict != "present")
    return {(d.entry.removeprefix("kernels."), d.pass_, d.verdict) for d in found}
