import os
import time

from kerneldiff.sources.cache import Area, cache_usage, prune_cache
from kerneldiff.sources.release.tree import write_tree
from kerneldiff.sources.resolve import resolve_one
from tests.support.fixtures import write_files


def age(options, days):
    then = time.time() - days * 86_400
    for path in options.cache.rglob("*"):
        os.utime(path, (then, then))


def test_every_area_is_measured_and_a_linked_file_counts_once(options):
    files = {"a-v1/ab/one": "123", "a-v1/ab/two": "45", "b-v2/entry/deep/file": "6789"}
    write_files(options.cache, files)
    os.link(options.cache / "a-v1/ab/one", options.cache / "b-v2/entry/link")
    assert cache_usage(options) == [Area("a-v1", 2, 5), Area("b-v2", 1, 4)]


def test_pruning_everything_spares_what_is_not_ours(options):
    files = {"a-v1/entry/file": "12", "uv-v1/CACHEDIR.TAG": "", "uv-v1/x/y": "3", "notes/n": "mine"}
    write_files(options.cache, files)
    assert prune_cache(options) == [Area("a-v1", 1, 2), Area("uv-v1", 1, 1)]
    assert [path.name for path in options.cache.rglob("*") if path.is_file()] == ["n"]


def test_pruning_by_age_keeps_all_that_a_release_in_use_needs(index, options):
    for version in ("1.0", "1.1"):
        index.publish("demo", version, {"shared.py": "same", "own.py": version})
        write_tree(resolve_one([f"demo=={version}"], options), options)
    age(options, days=40)
    resolve_one(["demo==1.1"], options)
    removed = {area.name: area.entries for area in prune_cache(options, older_than_days=30)}
    assert (removed["archives-v1"], removed["trees-v1"]) == (1, 2)

    index.requests.clear()
    kept = resolve_one(["demo==1.1"], options)
    assert (kept.text("shared.py"), kept.text("own.py")) == ("same", "1.1")
    assert index.requests == ["/simple/demo/"]
    assert resolve_one(["demo==1.0"], options).text("own.py") == "1.0"
    assert index.requests[-1] == "/files/demo-1.0.tar.gz"
