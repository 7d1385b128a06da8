"""More cores change how soon a report comes, and nothing in it."""

import threading

import kerneldiff
from kerneldiff.engine import tasks
from kerneldiff.engine.ahead import Ahead
from kerneldiff.engine.search.plan import Effort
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


def test_a_rehearsed_check_is_not_made_again(upstream, tmp_path, monkeypatch):
    asked, check_entry = [], tasks.check_entry

    def counting(task):
        asked.append((task.name, task.effort))
        return check_entry(task)

    monkeypatch.setattr(tasks, "check_entry", counting)
    kerneldiff.diff(*write_pair(tmp_path, SOURCE, *EDITS), **upstream.settings | {"jobs": 10})
    assert len(asked) == len(set(asked)) > 10


def test_only_idle_cores_work_ahead_and_each_guess_is_tried_once():
    tried, ended = [], threading.Semaphore(0)

    def check(entry, effort):
        tried.append(entry)
        ended.release()
        raise RuntimeError("the real check will meet this")

    ahead = Ahead(4, lambda: dict.fromkeys("abcd", Effort.LIGHT), check)
    ahead.expect(dict.fromkeys("ab", Effort.LIGHT))
    ahead.fill()
    assert not ended.acquire(timeout=0.2)
    ahead.release()
    ahead.fill()
    assert ended.acquire(timeout=30) and ended.acquire(timeout=30)
    assert tried == ["c", "d"]
