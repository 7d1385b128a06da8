"""Environments from a real index on loopback, resolved and installed by uv."""

import importlib.metadata
import os
import shutil
import sys
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from random import Random

import pytest

from kerneldiff.environments.installing import install
from kerneldiff.environments.planner import Planner
from kerneldiff.model import Skipped
from kerneldiff.options import Options
from kerneldiff.running.runner import Runner
from kerneldiff.sources.resolve import resolve_pair
from tests.running.helpers import call, number, release
from tests.support.index import LoopbackIndex, build

PYTHON = f"3.{sys.version_info.minor}"


def day(month, number=1):
    return datetime(2040, month, number, tzinfo=UTC)


def publish_libraries(index):
    def wheel(name, version, date, **more):
        module = {f"{name.replace('-', '_')}.py": f"VERSION = {version.partition('+')[0]}\n"}
        index.publish(name, version, module, date=date, kind="wheel", **more)

    for name in (
        "numpy",
        "einops",
        "optional",
        "stranger",
        "nvidia-blas",
        "pandas",
        "plugin",
        "packaging",
    ):
        wheel(name, "1.0", day(1))
    for version, date in (("1.0", day(1)), ("2.0", day(3)), ("3.0", day(11))):
        wheel("lib", version, date)
        wheel("triton", f"3.{int(version[0]) + 4}", date)
    wheel("lib", "2.5", day(3, 2), yanked=True)
    wheel("jax", "1.0", day(1), requires=["jaxlib", 'plugin; extra == "cuda12"'])
    wheel("jaxlib", "1.0", day(1))
    wheel("torch", "1.0", day(1), requires=["nvidia-blas", "triton==3.5"])
    wheel("user", "1.0", day(1), requires=["compiled", "nvidia-blas"])
    index.publish("compiled", "1.0", {"setup.py": "raise SystemExit(1)"}, date=day(1))


@pytest.fixture(autouse=True)
def no_pip_configuration(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)


@pytest.fixture(scope="module")
def index():
    with LoopbackIndex() as index:
        publish_libraries(index)
        yield index


def prepare(url, releases, imports=(), **options):
    with Runner(Options(index_url=url, **options)) as runner:
        return runner.prepare(releases, frozenset(imports))


def pins(site):
    assert not isinstance(site, Skipped), site.why
    return " ".join(
        pin for pin in site.environment.pins if not pin.startswith(("numpy", "packaging"))
    )


@pytest.mark.parametrize(
    ("requires", "imports", "expected", "note"),
    [
        (["lib"], [], "lib==1.0", None),
        (["lib>=2"], [], "lib==2.0", "newer than the release"),
        (["lib; python_version < '3'", "not a requirement!"], [], "", None),
        ([], ["einops", "stranger"], "einops==1.0", None),
        (
            ["jax; extra == 'x'", "optional; extra == 'x'"],
            ["jax", "optional"],
            "jax==1.0 jaxlib==1.0",
            None,
        ),
        (["jax[cuda12]"], ["torch", "triton"], "jax==1.0 jaxlib==1.0", None),
        (["nvidia-blas"], [], "", "nvidia-blas is left out: it needs an accelerator"),
        (["user"], [], "user==1.0", "compiled is left out: there is no wheel"),
        (["absent", "lib"], [], "lib==1.0", "absent is left out"),
        (["lib @ file:///nowhere.whl"], [], "", "only wheels from an index"),
        (["pandas"], [], "", None),
        (["pandas"], ["pandas"], "pandas==1.0", None),
        (["torch"], [], "nvidia-blas==1.0 torch==1.0", "no CPU build of PyTorch"),
    ],
)
def test_what_a_release_gets(index, requires, imports, expected, note):
    [site] = prepare(index.url, [release(requires=tuple(requires), date=day(2))], imports)
    assert pins(site) == expected
    assert [note in text for text in site.environment.notes] == [True] * bool(note)


@pytest.mark.parametrize(
    ("releases", "expected"),
    [
        ([("lib", day(2)), ("lib", day(12))], [1, 1]),
        ([("lib", day(12)), ("lib", day(2))], [1, 1]),
        ([("lib", day(2, 20)), ("lib>=2", day(3, 5))], [2, 2]),
        ([("lib", day(2)), ("lib>=3", day(12))], [1, 3]),
        ([("lib<2", day(2, 20)), ("lib>=2", day(3, 5))], [1, 2]),
        ([("lib", day(4)), ("lib<2", day(5))], [1, 1]),
        ([("lib", day(2)), ("lib", day(4)), ("lib", day(12))], [1, 1, 3]),
        ([("lib>=2.5,<=2.5", day(4))], [2.5]),
        ([("lib", None)], [3]),
    ],
)
def test_releases_share_at_the_oldest_date_that_suits_them(index, releases, expected):
    sites = prepare(index.url, [release(requires=(text,), date=date) for text, date in releases])
    assert [pins(site) for site in sites] == [f"lib=={version:.1f}" for version in expected]
    assert len({site.environment.key for site in sites}) == len(set(expected))


def test_a_framework_without_a_wheel_at_the_date_is_taken_soon_after_its_first():
    with LoopbackIndex() as index:
        index.publish("jax", "1.0", {"setup.py": ""}, date=day(1))
        for name, version, month in (
            ("numpy", "1.0", 1),
            ("packaging", "1.0", 1),
            ("jaxlib", "1.0", 1),
            ("jax", "2.0", 6),
            ("jax", "3.0", 12),
        ):
            index.publish(name, version, {f"{name}.py": ""}, date=day(month), kind="wheel")
        [site] = prepare(index.url, [release(requires=("jax",), date=day(2))], ["jax"])
    assert site.environment.toolchain == "jax 2.0"
    assert "newer than the release" in site.environment.notes[-1]


def test_a_release_of_the_framework_gets_only_what_the_framework_needs(index):
    jax = release(files={"jax/__init__.py": ""}, requires=("jaxlib; extra == 'cpu'",), date=day(2))
    [site] = prepare(index.url, [jax], ["jax"])
    assert (pins(site), site.environment.toolchain) == ("jaxlib==1.0", "jaxlib 1.0")


@pytest.mark.parametrize(("declared", "triton"), [("==3.5", "3.6"), (">=3.7", "3.7")])
def test_torch_is_the_cpu_build_whatever_the_date(index, tmp_path, declared, triton):
    name, data = build("torch", "0.9+cpu", {"torch.py": ""}, kind="wheel")
    (tmp_path / name.replace("py3", f"cp3{sys.version_info.minor}")).write_bytes(data)
    needy = release(requires=("torch==1.0", f"triton{declared}"), date=day(2))
    [site] = prepare(index.url, [needy], ["triton"], find_links=(str(tmp_path),))
    assert pins(site) == f"torch==0.9+cpu triton=={triton}"


@pytest.mark.parametrize(
    ("metadata", "why"),
    [
        ({"requires_python": ">=4"}, "it needs Python >=4, and this machine has"),
        ({"requires": ("jax>=9",), "requires_python": f"=={PYTHON}.*"}, "jax>=9"),
    ],
)
def test_a_release_without_an_environment_is_skipped_alone(index, metadata, why):
    bad, good = prepare(index.url, [release(**metadata), release(version="2.0")])
    assert (bad.what, pins(good)) == ("sample 1.0", "")
    assert why in bad.why


@pytest.mark.parametrize(("offline", "troubled"), [(False, False), (True, True)])
def test_only_a_failure_that_may_pass_is_trouble(index, offline, troubled):
    with Runner(Options(index_url=index.url, offline=offline)) as runner:
        [site] = runner.prepare([release(requires=("jax>=9",))], frozenset())
    assert (type(site), runner.troubled) == (Skipped, troubled)


def test_a_repeat_asks_no_index_and_works_offline(index):
    releases = [
        release(requires=("lib<2", "user"), date=day(2, 20)),
        release(requires=("lib>=2",), date=day(3, 5)),
    ]
    first, messages = prepare(index.url, releases), []
    assert prepare(index.url, releases, offline=True, progress=messages.append) == first
    assert messages == []
    [other] = prepare(index.url, [release(requires=("einops",))], offline=True)
    assert "einops was not found in the cache" in other.why


def test_an_extra_index_without_dates_leaves_the_others_dated(index, monkeypatch):
    with LoopbackIndex(html_only=True) as private:
        private.publish("private", "1.0", {"private.py": ""}, kind="wheel")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
        [site] = prepare(index.url, [release(requires=("private", "lib"), date=day(2))])
    assert pins(site) == "lib==1.0 private==1.0"
    assert "without upload times" in site.environment.notes[0]


def test_a_gpu_gets_the_accelerator_builds_of_the_date(index):
    needy = release(requires=("jax", "torch"), date=day(2))
    planned = Planner(Options(index_url=index.url, device="gpu")).plan([needy], frozenset())
    assert {"plugin==1.0", "nvidia-blas==1.0", "triton==3.5"} < set(planned[needy].pins)


def test_an_index_with_a_login_and_no_dates():
    with LoopbackIndex(html_only=True, login=("me", "hunter2")) as index:
        publish_libraries(index)
        needy = [release(requires=("lib", "jax", "einops"), date=day(2))]
        [site] = prepare(index.url.replace("//", "//me:hunter2@"), needy)
        [refused] = prepare(
            index.url.replace("//", "//me:hunter3@"), [release()], cache=Options().cache / "other"
        )
    assert pins(site) == "einops==1.0 jax==1.0 jaxlib==1.0 lib==3.0"
    assert "hunter" not in refused.why
    assert "401" in refused.why
    files = [path for path in Options().cache.rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter" in path.read_bytes()]


@pytest.fixture(scope="module")
def installing(index, tmp_path_factory):
    """Options under which NumPy is the real one, from a wheel of the copy that is installed."""
    folder = tmp_path_factory.mktemp("wheels")
    numpy = importlib.metadata.distribution("numpy")
    name, data = build("numpy", numpy.version, {}, kind="wheel")
    (folder / name).write_bytes(data)
    with zipfile.ZipFile(folder / name, "a") as wheel:
        for file in numpy.files:
            wanted = not {"tests", "__pycache__"} & {*file.parts}
            if wanted and file.parts[0] in ("numpy", "numpy.libs"):
                wheel.write(file.locate(), str(file))
    return Options(index_url=index.url, find_links=(str(folder),), cache=folder / "cache")


KERNELS = """
    import importlib.metadata

    def version(module): return __import__(module).VERSION
    def own_version(): return float(importlib.metadata.version("sample"))

    def needs_new_lib():
        import lib
        return lib.VERSION if lib.VERSION > 1 else lib.feature
"""


def test_only_named_or_well_known_modules_are_added_on_demand(installing):
    requires = ("lib", "optional; extra == 'more'")
    needy = release(KERNELS, requires=requires, date=day(2), packaged_version="1.5")
    modules = ("lib", "optional", "einops", "stranger", "pytest")
    with Runner(installing) as runner:
        [site] = runner.prepare([needy], frozenset())
        calls = [call("own_version"), *(call("version", module=name) for name in modules)]
        *found, stranger, ours = runner.run(site, "code", calls)
    assert [number(outcome) for outcome in found] == [1.5, 1, 1, 1]
    assert (stranger.status, stranger.missing_module) == ("unavailable", "stranger")
    assert ours.missing_module == "pytest"


def test_a_release_that_fails_in_a_shared_environment_gets_its_own(installing):
    old, new = (release(KERNELS, requires=("lib",), date=day(month)) for month in (2, 4))
    with Runner(installing) as runner:
        sites = runner.prepare([old, new], frozenset())
        failed, ran = (
            runner.run(s, str(n), [call("needs_new_lib")])[0] for n, s in enumerate(sites)
        )
    assert sites[0].environment == sites[1].environment
    assert (failed.status, number(ran)) == ("crashed", 2)
    assert "its own date" in ran.notes[0]


def test_the_size_is_shown_before_a_download(index):
    big = index.publish("big", "1.0", {"big": Random(0).randbytes(2_000_000)}, kind="wheel")
    options = Options(index_url=index.url, progress=index.requests.append)
    [site] = prepare(index.url, [release(requires=("big",))])
    index.requests.clear()
    install(site.environment, options)
    assert index.requests[0].endswith("up to 2 MB to download)")
    assert f"/files/{big.filename}" in index.requests


def test_a_damaged_environment_is_built_again(installing):
    def run(code, offline=False):
        with Runner(replace(installing, offline=offline)) as runner:
            [site] = runner.prepare([release(KERNELS, requires=("lib",), date=day(2))], frozenset())
            assert number(runner.run(site, code, [call("version", module="lib")])[0]) == 1
        return installing.cache / "environments-v1" / site.environment.key / "site-packages"

    packages = run("whole")
    shutil.rmtree(packages / "numpy" / "linalg")
    run("a folder lost", offline=True)
    (packages / "lib.py").write_text("")  # Through its link, uv's own copy is cut too.
    run("a file cut")


def test_each_side_runs_with_what_it_is_given_whatever_it_declares(index):
    index.publish("kernels", "1.0", {"kernels.py": ""}, ["lib==2.0", "einops"], date=day(4))
    options = Options(index_url=index.url, old_with=("Lib==1.0",), new_with=("lib>=3",))
    pair = resolve_pair(["kernels", "1.0"], options)
    assert [one.version for one in pair] == ["1.0 with lib==1.0", "1.0 with lib>=3"]
    assert list(map(pins, prepare(index.url, pair))) == [
        "einops==1.0 lib==1.0",
        "einops==1.0 lib==3.0",
    ]


@pytest.mark.parametrize("forced", ["absent==1", "lib==9", "torch==9"])
def test_a_toolchain_that_cannot_be_had_is_never_replaced_by_another(index, forced):
    [site] = prepare(index.url, [release(run_with=(forced,), date=day(2))])
    assert isinstance(site, Skipped)


def test_a_forced_triton_may_be_older_than_the_shared_one(index):
    [site] = prepare(index.url, [release(requires=("torch",), run_with=("triton==3.5",))])
    assert site.environment.versions["triton"] == "3.5"


@pytest.mark.parametrize(("device", "expected"), [("cpu", []), ("gpu", ["cuda-tile", "tilelang"])])
def test_kernel_languages_are_resolved_for_a_gpu(index, device, expected):
    for name in ("cuda-tile", "tilelang"):
        index.publish(name, "1.0", {}, date=day(1), kind="wheel")
    kernels = release("import cuda.tile, tilelang", date=day(2))
    planner = Planner(Options(index_url=index.url, device=device))
    planned = planner.plan([kernels], frozenset({"cuda", "tilelang"}))
    assert [name for name in planned[kernels].versions if name != "numpy"] == expected
