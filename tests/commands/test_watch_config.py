"""The configuration of `watch`: reading it, refusing it, and writing a first one."""

import json
import re
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kerneldiff
import kerneldiff.api
from kerneldiff import InputError
from kerneldiff.commands import diff
from kerneldiff.commands.watch import config
from kerneldiff.commands.watch.config import load_config
from kerneldiff.engine import static_report
from kerneldiff.model import Regime
from kerneldiff.options import Options
from tests.commands.watching import CLIPPED
from tests.report import samples


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('pakages = ["acme"]', "unknown key pakages; did you mean packages?"),
        ("[packages.acme]\nonyl = 1", "unknown key packages.acme.onyl; did you mean only?"),
        ('packages = "acme"\ndevice = "gup"', "device cannot be 'gup'; did you mean gpu?"),
        ('packages = "acme"\nfail-on = "maskd"', "fail-on is wrong: cannot fail on 'maskd': did"),
        ('packages = "acme"\nbudget = "10m"', "budget must be a number of seconds above 0"),
        ('packages = "acme"\nbudget = nan', "budget must be a number of seconds above 0"),
        ('packages = "acme"\nregime = "stres"', "regime cannot be 'stres'; did you mean stress?"),
        ('packages = "acme"\nseed = 1.5', "seed must be a whole number"),
        ('packages = "acme"\nmin-coverage = 101', "min-coverage must be less than or equal to 100"),
        ('packages = "acme"\nstatic = "true"', "static must be true or false, without quotes"),
        ('packages = "acme"\npins = "none.txt"', "pins names none.txt: No such file"),
        ('packages = "acme"\nfail_on = []\nfail-on = []', "fail-on is given twice"),
        ("[packages.acme]\npin = 1.10", "packages.acme.pin must be text in quotes"),
        ('[packages.acme]\npin = ">=1"', "packages.acme.pin must be one version"),
        ('[packages.acme]\nignore = "old"', "packages.acme.ignore must be one version"),
        ("[packages.zope.interface]", "unknown key packages.zope.interface; a name with a dot"),
        ('packages = ["acme", "ACME"]', "packages names acme twice"),
        ('packages = ["acme==1"]', "'acme==1', which is not a package name"),
        ("budget = 1", "packages names no package"),
        ('[packages.acme]\naccepted = [{fingerprint = "ab"}]', "must be the 16 characters"),
        (f'[packages.acme]\naccepted = [{{fingerprint = "{"a" * 16}"}}]', "reason is missing"),
        ("version = 2\nnovelty = 1", "version is 2; this kerneldiff reads version 1"),
        ("[packages.acme", "is not valid TOML"),
        ("\nbudget =\xa01", r"(at line 2, column 9): 'budget =\xa01'"),
    ],
)
def test_an_error_names_the_file_and_the_key(tmp_path, monkeypatch, text, message):
    monkeypatch.chdir(tmp_path)
    Path("kerneldiff.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=rf"^kerneldiff\.toml.*{re.escape(message)}"):
        kerneldiff.watch()


def test_each_setting_of_a_check_is_a_key():
    of_the_machine = {"python", "index_url", "find_links", "offline", "memory", "jobs", "sandbox"}
    of_the_run = {"scheduler", "repro", "skeletons", "cache", "progress", "notice"}
    settings = kerneldiff.api.Settings.__annotations__.keys() - of_the_machine - of_the_run
    assert settings <= config._PackageKeys.model_fields.keys()


def test_the_regime_decides_what_fails_and_the_budget_starts_with_its_package(project, monkeypatch):
    def compare(old, new, options):
        assert (options.seed, options.min_coverage) == (3, 80)
        assert options.started >= asked[-1]
        found = samples.divergence(release=new.version, regime=Regime.EXTREME)
        return replace(static_report("diff", [old, new], [], options), divergences=(found,))

    def ask(handler):
        if handler.path.startswith("/simple"):
            asked.append(time.monotonic())

    asked, project.index.intercept = [], ask
    monkeypatch.setattr(diff, "compare", compare)
    project.publish("1.1")
    keys = "seed = 3\nmin-coverage = 80\nbudget = 600\n[packages.acme]\n"
    project.write({"kerneldiff.toml": keys + 'regime = "stress"'})
    report = project.watch()
    assert (kerneldiff.exit_code(report), report.watched[0].newest_clean) == (0, "1.1")
    project.write({"kerneldiff.toml": keys})
    assert project.watched().newest_clean == "1.0"


def test_pyproject_may_hold_it(project):
    Path("kerneldiff.toml").unlink()
    with pytest.raises(InputError, match="--init"):
        project.watch()
    project.write({"pyproject.toml": '[tool.kerneldiff]\npackage = ["acme"]'})
    with pytest.raises(InputError, match=r"tool\.kerneldiff\.package; did you mean packages"):
        project.watch()
    project.write({"pyproject.toml": '[tool.kerneldiff]\npackages = ["Acme"]'})
    assert project.watched().pin == "1.0"


def test_paths_are_relative_to_the_configuration(project):
    project.publish("1.1")
    text = 'packages = "acme"\npins = "deps\\\\base.txt"\nstate = "seen.json"'
    project.write({"ci/watch.toml": text, "ci/deps/base.txt": "acme==1.1"})
    watched = project.watched(config="ci/watch.toml")
    assert (watched.pin, watched.pin_path) == ("1.1", "ci/deps/base.txt")
    assert Path("ci/seen.json").is_file()


def test_a_flag_beats_the_package_which_beats_the_top(tmp_path):
    path = tmp_path / "kerneldiff.toml"
    path.write_text("budget = 1\ntimeout = 2\n[packages.a]\nbudget = 3\n[packages.b]")

    def limits(**flags):
        packages = load_config(path, Options(**flags)).packages
        return [(package.options.budget, package.options.timeout) for package in packages]

    assert limits() == [(3, 2), (1, 2)]
    assert limits(budget=9) == [(9, 2), (9, 2)]


def test_init_watches_the_dependencies_that_hold_kernels(project):
    Path("kerneldiff.toml").unlink()
    project.publish("1.1", CLIPPED)
    project.publish("3.0", "import json\n", name="web")
    project.write({"requirements.txt": "web\nAcme[fast]==1.0\nprivate==2\n"})
    text = kerneldiff.init_watch(index_url=project.index.url).read_text()
    assert "# [packages.web]  # little or no kernel code" in text
    assert "# [packages.private]  # not found on the index" in text
    watched = project.watched(static=True)
    assert (watched.package, watched.new_releases) == ("acme", ("1.1",))
    with pytest.raises(InputError, match="exists already"):
        kerneldiff.init_watch()


def test_init_goes_by_kernels_also_in_indirect_and_large_packages(project):
    Path("kerneldiff.toml").unlink()
    kernel = "import triton\n\n@triton.jit\ndef add(x): ...\n"
    project.publish("1.0", kernel, name="app")
    project.publish("1.0", kernel, name="indirect")
    project.publish("1.0", kernel, name="torch")
    files = {"large/triton/ops.py": "", "large/blob": bytes(9 << 20)}
    large = project.index.publish("large", "1.0", files, kind="wheel")
    large.data = bytes(9 << 20) + large.data  # Its hash is wrong now, so only its end can be used.

    def send_the_end(handler):
        if handler.path.endswith(large.filename) and (wanted := handler.headers["Range"]):
            size, whole = int(wanted.removeprefix("bytes=-")), len(large.data)
            part = {"Content-Range": f"bytes {whole - size}-{whole - 1}/{whole}"}
            return handler.answer(206, large.data[-size:], part)

    project.index.intercept = send_the_end
    lock = "".join(f'[[package]]\nname = "{n}"\nversion = "1.0"\n' for n in ("indirect", "large"))
    own = '[project]\nname = "app"\ndependencies = ["app[gpu]", "torch"]'
    project.write({"uv.lock": lock, "pyproject.toml": own})
    path = kerneldiff.init_watch(index_url=project.index.url)
    assert [package.name for package in load_config(path, Options()).packages] == [
        "indirect",
        "large",
    ]
    assert "# [packages.acme]  # uses JAX or PyTorch, but" in path.read_text()


def test_init_needs_dependencies(tmp_path):
    with pytest.raises(InputError, match="No dependencies were found"):
        kerneldiff.init_watch(config=tmp_path / "kerneldiff.toml")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("project") / "kerneldiff.toml"

    def load(data):
        path.write_bytes(data)
        return load_config(path, Options())

    return load


@settings(max_examples=50)
@given(
    spell=st.sampled_from([str, str.upper, str.title, lambda key: key.replace("-", "_")]),
    name=st.sampled_from(["my-kernels", "My_Kernels", '"my.kernels"']),
    listed=st.sampled_from(['"{}"', "['{}']", '[\n  " {} ",  # Ours.\n]']),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_spelling_gives_the_same_configuration(read, spell, name, listed, newline, encoding):
    text = (
        f"# Café\n{spell('fail-on')} = {listed.format(spell('masked'))}\n"
        f"[{spell('packages')}.{name}]\n{spell('only')} = {listed.format('scan')}\n"
    )
    (package,) = read(text.replace("\n", newline).encode(encoding)).packages
    assert (package.name, package.fail_on) == ("my-kernels", ("masked",))
    assert package.options.only == ("scan",)


KEYS = st.sampled_from(
    [
        *("version", "pins", "state", "fail-on", "budget", "static", "device", "rules", "only"),
        *("path", "probes", "pin", "ignore", "accepted", "fingerprint", "reason", "packages"),
    ]
)
VALUES = st.recursive(
    st.one_of(st.booleans(), st.integers(), st.text("a1.*/ \0é", max_size=4)).map(json.dumps)
    | st.sampled_from(["inf", "1e400", "2024-05-01", f'"{"a" * 300}"']),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.builds("{{{} = {}}}".format, KEYS, inner)
    ),
    max_leaves=3,
)


@settings(max_examples=200)
@given(key=KEYS, value=VALUES, at_top=st.booleans())
def test_any_value_is_read_or_refused_with_a_message(read, key, value, at_top):
    rows = [f"{key} = {value}", "[packages.acme]"]
    with suppress(InputError):
        packages = read("\n".join(rows if at_top else rows[::-1]).encode()).packages
        assert [package.name for package in packages] == ["acme"]
