"""More cores change how soon a report comes, and nothing in it."""


import kerneldiff
from tests.engine.modules import findings, write_pair

SOURCE = """
    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)
    def softplus(x):
        return np.logaddexp(x, 0)
    def _bent(x, code):
        return np.sin(x) / 4 if code * 7 == 4011 else x
    def ripple(x):
        return _bent(x, 573) * 0.5
""" + "".join(f"    def wave_{n}(x):\n        return np.sin({n} * x) / 4\n" for n in range(1, 8))
EDITS = (" - x.max(axis=-1, keepdims=True)", "", "(x, 0)", "(0, x)", "/ 4", "* 0.25")


def test_many_jobs_give_the_report_of_one(upstream, tmp_path):
    pair = write_pair(tmp_path, SOURCE, *EDITS)
    one, many = (
        kerneldiff.diff(*pair, **upstream.settings | {"jobs": n, "cache": tmp_path / str(n)})
        for n in (1, 10)
    )
    assert findings(one) == {("softmax", "forward", "introduced")}
    assert many == one


