"""Pairs of small packages, whose entry point is `pkg.main.f`."""

SOLVE = """
def {name}(x):
    total = x + 1
    total = total * {factor}
    total = total - x / 4
    return total + 0.5
"""

# Old, new, and the edits as "file:line". Text alone is main.py, and line 1 is its first.
TABLE = {
    "layout, comments and docstrings are no edits": (
        "def f(x):\n    return x+1\n",
        'def f(x):\n    """Adds."""\n    # One.\n    return (\n        x + 1\n    )\n',
        [],
    ),
    "neighbouring statements are separate edits": (
        "def f(x):\n    a = x + 1\n    b = a * 2\n    return b\n",
        "def f(x):\n    a = x + 2\n    b = a * 3\n    return b\n",
        ["main:2", "main:3"],
    ),
    "code that is not reached does not count": (
        "K = 1\ndef g(x):\n    return x + K\ndef f(x):\n    return x + 1\n",
        "K = 2\ndef g(x):\n    return x - K\ndef f(x):\n    return x + 2\n",
        ["main:5"],
    ),
    "inside loops, branches and nested functions": (
        """
        def f(x):
            def step(y):
                for i in range(3):
                    if i == 0:
                        y += 1
                    elif i == 1:
                        y *= 2
                    else:
                        y -= 3
                return y
            return step(x)
        """,
        """
        def f(x):
            def step(y):
                for i in range(4):
                    if i == 0:
                        y += 1
                    elif i == 1:
                        y *= 5
                    elif i == 2:
                        y /= 7
                    else:
                        y -= 3
                return y
            return step(x)
        """,
        ["main:3", "main:7", "main:8"],
    ),
    "inside try, with and match": (
        """
        from contextlib import nullcontext
        def f(x):
            try:
                with nullcontext(2) as k:
                    x = x * k
            finally:
                x = x + 1
            match x:
                case 0:
                    return 0
                case _:
                    return x + 1
        """,
        """
        from contextlib import nullcontext
        def f(x):
            try:
                with nullcontext(3) as k:
                    x = x * k
            finally:
                x = x + 2
            match x:
                case 0:
                    return 0
                case _:
                    return x + 4
        """,
        ["main:4", "main:7", "main:12"],
    ),
    "statements that share a line": (
        "def f(x):\n    a = 1; b = 2\n    if x: a = 5\n    return a + b",
        "def f(x):\n    a = 1; b = 3\n    if x: a = 6\n    return a * b",
        ["main:2", "main:3", "main:4"],
    ),
    "a new local goes with its user": (
        "def f(x):\n    y = x * 2\n    return y\n",
        "def f(x):\n    peak = max(x, 5)\n    y = (x - peak) * 2\n    return y\n",
        ["main:2", "main:3"],
    ),
    "a statement that moves is taken away and put back": (
        "def f(x):\n    k = x * 2\n    x += 1\n    x *= 3\n    return x + k\n",
        "def f(x):\n    x += 1\n    x *= 3\n    k = x * 2\n    return x + k\n",
        ["main:2", "main:4"],
    ),
    "a local that another statement now binds": (
        "def f(x):\n    a = x + 1\n    x += 1\n    return a + x\n",
        "def f(x):\n    x += 1\n    a, _ = divmod(x, 2)\n    return a + x\n",
        ["main:2", "main:3"],
    ),
    "a local that becomes a parameter": (
        "def g(x):\n    k = 2\n    return x * k\ndef f(x):\n    return g(x)\n",
        "def g(x, k):\n    return x * k\ndef f(x):\n    return g(x, 3)\n",
        ["main:1", "main:2", "main:4"],
    ),
    "renamed locals and parameters are no edits": (
        "def g(v):\n    a = v + 1\n    b = a * 2\n    return b - a\ndef f(x):\n    return g(x)\n",
        "def g(w):\n    c = w + 1\n    d = c * 3\n    return d - c\ndef f(x):\n    return g(x)\n",
        ["main:3"],
    ),
    "a constant": (
        "EPS = 0.5\nSCALE = 2 * EPS\ndef f(x):\n    return x * SCALE\n",
        "EPS = 0.25\nSCALE = 2 * EPS\ndef f(x):\n    return x * SCALE\n",
        ["main:1"],
    ),
    "an edit carries its imports, constants and helpers": (
        '"""Doc."""\nfrom __future__ import annotations\ndef f(x):\n    return x + 1\n',
        '''
        """Doc."""
        from __future__ import annotations
        import math
        from functools import cache, reduce
        LIMIT = math.e
        @cache
        def _cap(x):
            return min(x, LIMIT)
        def f(x):
            return _cap(x) + 1
        ''',
        ["main:10"],
    ),
    "a helper comes with the statements that set it up": (
        "def f(x):\n    return x\n",
        "TABLE = {}\nTABLE['k'] = 4\ndef f(x):\n    return x * TABLE['k']\n",
        ["main:4"],
    ),
    "a helper in a conditional block": (
        """
        import sys
        if sys.version_info > (3,):
            def f(x):
                return x + 1
        """,
        """
        import sys
        try:
            from math import cbrt
        except ImportError:
            cbrt = None
        if sys.version_info > (3,):
            def _root(x):
                return cbrt(x)
            def f(x):
                return _root(x) + 1
        """,
        ["main:10"],
    ),
    "a decorator and a default": (
        "def g(x, k=1):\n    return x * k\ndef f(x):\n    return g(x)\n",
        """
        def twice(h):
            return lambda x: 2 * h(x)
        def g(x, k=3):
            return x * k
        @twice
        def f(x):
            return g(x)
        """,
        ["main:3", "main:6"],
    ),
    "a signature and its callers": (
        {
            "main": "from .lib import g\ndef f(x):\n    a = g(x)\n    return a + g(1)\n",
            "lib": "def g(x):\n    return x * 2\n",
        },
        {
            "main": "from .lib import g\ndef f(x):\n    a = g(3, x)\n    return a + g(2, 1)\n",
            "lib": "def g(k, x):\n    return x * k\n",
        },
        ["lib:1", "lib:2", "main:3", "main:4"],
    ),
    "a longer result and those that unpack it": (
        "def g(x):\n    return x, 1\ndef f(x):\n    a, b = g(x)\n    return a + b\n",
        "def g(x):\n    return x, 2, 3\ndef f(x):\n    a, b, _ = g(x)\n    return a + b\n",
        ["main:2", "main:4"],
    ),
    "residuals that grow": (
        """
        def forward(x):
            saved = (x, 1, 2)
            return saved
        def backward(saved):
            x, a, b = saved
            return x * a + b
        def f(x):
            return backward(forward(x))
        """,
        """
        def forward(x):
            saved = (x, 5, 2, 0)
            return saved
        def backward(saved):
            x, a, b, _ = saved
            return x * a + b
        def f(x):
            return backward(forward(x))
        """,
        ["main:2", "main:5"],
    ),
    "a redefinition": (
        "def g(x):\n    return x + 1\ndef f(x):\n    return g(x)\n",
        "def g(x):\n    return x + 1\ndef g(x):\n    return x * 9\ndef f(x):\n    return g(x)\n",
        ["main:3"],
    ),
    "an import that means something else": (
        "from math import floor, sin as wave\ndef f(x):\n    return wave(x) + floor(x)\n",
        "from math import cos as wave, floor\ndef f(x):\n    return wave(x) + floor(x)\n",
        ["main:1"],
    ),
    "an alias in a file that only passes names on": (
        {
            "main": "from .ops import wave\ndef f(x):\n    return wave(x)\n",
            "ops": "import math\nwave = math.sin\nother = math.tan\n",
        },
        {
            "main": "from .ops import wave\ndef f(x):\n    return wave(x)\n",
            "ops": "import math\nwave = math.cos\nother = math.exp\n",
        },
        ["ops:2"],
    ),
    "a renamed function": (
        SOLVE.format(name="_a", factor=2) + "def f(x):\n    return _a(x)\n",
        SOLVE.format(name="_b", factor=3) + "def f(x):\n    return _b(x) + _b(1)\n",
        ["main:3", "main:7"],
    ),
    "a function that moves to a new file": (
        SOLVE.format(name="g", factor=2) + "def f(x):\n    return g(x)\n",
        {
            "main": "from .sub.lib import g\ndef f(x):\n    return g(x)\n",
            "sub/__init__": "",
            "sub/lib": "import math\nfrom ..k import K" + SOLVE.format(name="g", factor="math.e*K"),
            "k": "K = 5\n",
        },
        ["sub/lib:5"],
    ),
    "a file that moves": (
        {
            "main": "from .a import g\ndef f(x):\n    return g(x)\n",
            "a": "from math import sin as h" + SOLVE.format(name="g", factor="h(2)"),
        },
        {
            "main": "from .b import g\ndef f(x):\n    return g(x)\n",
            "b": "from math import cos as h" + SOLVE.format(name="g", factor="h(2)"),
        },
        ["b:1"],
    ),
    "a new file, and what it needs from an old one": (
        {"main": "from . import lib\ndef f(x):\n    return x + lib.A\n", "lib": "A = 1\n"},
        {
            "main": "from . import lib, fast\ndef f(x):\n    return fast.g(x) + lib.C\n",
            "lib": "A = 1\nB = 7\nC = 3\n",
            "fast": "from pkg.lib import B\ndef g(x):\n    return x * B\n",
        },
        ["main:3"],
    ),
    "a name that comes by a star": (
        {"main": "def f(x):\n    return x\n", "lib": ""},
        {"main": "from .lib import *\ndef f(x):\n    return x * B\n", "lib": "B = 7\n"},
        ["main:1", "main:3"],
    ),
    "a new method and a new attribute": (
        """
        class Layer:
            def __init__(self):
                self.k = 2
            def run(self, x):
                return x * self.k
        def f(x):
            return Layer().run(x)
        """,
        """
        class Layer:
            def __init__(self):
                self.k = 2
                self.top = 4
            def cap(self, x):
                return min(x, self.top)
            def run(self, x):
                return self.cap(x * self.k)
        def f(x):
            return Layer().run(x)
        """,
        ["main:4", "main:5", "main:8"],
    ),
    "other indentation, line ends and letters": (
        "def f(x):\r\n\té = x + 1\r\n\tif é:\r\n\t\té *= 2\r\n\treturn é\r\n",
        "def f(x):\n  ü = x + 1\n  if ü:\n    ü *= 2\n    if ü:\n      ü += len('ß')+ü\n  return ü",
        ["main:5"],
    ),
}
