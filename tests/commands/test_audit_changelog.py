import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerneldiff.commands.audit.changelog import read_changelog

FIRST, SECOND = "Fix NaN in `softmax` on masked rows.", "Faster start-up."


def read(text):
    return [(entry.version, entry.text) for entry in read_changelog(text)]


LAYOUTS = {
    "keep a changelog": "# Changelog\n## [1.2] - 2024-05-01\n### Fixed\n- {a}\n## [1.1]\n- {b}\n"
    "\n[1.2]: https://example.invalid/compare\n",
    "package in the title": "## acme 1.2 (May 1, 2024)\n\n* {a}\n\n## acme 1.1\n\n* {b}",
    "linked title": "## [v1.2](https://example.invalid/1.2) (2024-05-01)\n+ {a}\n## v1.1\n+ {b}",
    "underlined": "Log\n===\n\n1.2 (2024-05-01)\n--------\n\n- {a}\n\n1.1\n---\n\n- {b}",
    "overlined": "=====\nv1.2\n=====\n\nFixes\n~~~~~\n\n#. {a}\n\n=====\nv1.1\n=====\n\n{b}",
    "what's new": "What's new in 1.2\n*****************\n{a}\n\nWhat's new in 1.1\n*****\n{b}",
    "plain": "Version 1.2:\n  {a}\nVersion 1.1:\n  {b}",
    "plain, dated": "2024-05-01  1.2\n\t* {a}\n01.04.2024 - v1.1\n\t* {b}",
    "debian": "acme (1.2-1) unstable; urgency=low\n\n  * {a}\n\nacme (1.1-1) unstable\n\n  * {b}",
    "bold": "**1.2**\n\n**Fixed**\n\n1. {a}\n\n**1.1**\n\n1) {b}",
    "versions as items": "- 1.2\n  - {a}\n- 1.1\n  - {b}",
    "news": "- **[2026-03]** Released v1.2\n  - {a}\n- [2026/02/01] We release v1.1\n  - {b}",
    "nested twice": "# Log\n-\n  - v1.2\n    - {a}\n  - v1.1\n    - {b}",
    "a tool's version inside": "## 1.2\n### Python 3.12\n- {a}\n## 1.1\n- {b}",
    "code and comments": "## 1.2\n<!--\n## 9.0\n-->\n```sh\n# 8.0\n- no\n```\n- {a}\n## 1.1\n• {b}",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    assert read(LAYOUTS[layout].format(a=FIRST, b=SECOND)) == [("1.2", FIRST), ("1.1", SECOND)]


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("1.2: Fix NaN in softmax", [("1.2", "Fix NaN in softmax")]),
        ("| 1.2 | Fix NaN in softmax |\n|---|---|", [("1.2", "Fix NaN in softmax")]),
        ("## 1.2\n\x1b[32m- Cafe\u0301\x1b[m", [("1.2", "Café")]),
        ("- Released v1.2\n  - A\n- A talk", [("1.2", "A"), (None, "A talk")]),
        ("> - Fix `a` &amp; __b__", [(None, "Fix `a` & __b__")]),
        ("- **Fix**: `2 ** 15` or 2**31", [(None, "Fix: `2 ** 15` or 2**31")]),
        ("## Unreleased\n- Soon", [("unreleased", "Soon")]),
        ("## 1.2rc1\n- A\n## 1.1.post2\n- B", [("1.2rc1", "A"), ("1.1.post2", "B")]),
        ("- Fix NaN in\n  Pallas softmax", [(None, "Fix NaN in Pallas softmax")]),
        ("Fix NaN in\nsoftmax.\nFaster.", [(None, "Fix NaN in softmax."), (None, "Faster.")]),
        (
            "## 2.0\n- Require jax 0.5\n- Fixed in 1.9",
            [("2.0", "Require jax 0.5"), ("2.0", "Fixed in 1.9")],
        ),
        (
            "## 2.0\n- Needs at least\n  0.4.1, or later",
            [("2.0", "Needs at least 0.4.1, or later")],
        ),
        ("- **Fix** {func}`~a.b` and :func:`c` ([#1](u))", [(None, "Fix `a.b` and `c` (#1)")]),
        ("* Fix ``a`` by @one in https://example.invalid/pull/1", [(None, "Fix `a`")]),
    ],
)
def test_entries(text, entries):
    assert read(text) == entries


def test_an_entry_knows_its_line_and_what_it_stands_under():
    last = read_changelog("## 1.2\n\n### Bug fixes\n* softmax\n  * masks\n  * NaN\n")[-1]
    assert (last.line, last.context) == (6, "Bug fixes; softmax")


SENTENCES = st.lists(
    st.sampled_from(["fix", "NaN", "in", "softmax", "for", "rows"]), min_size=1, max_size=9
)
TITLES = ["## {v}", "## [{v}] - 2024-05-01", "v{v}\n--------", "Release {v}", "{v} (2024-05-01)"]


@given(
    sections=st.lists(st.lists(SENTENCES, max_size=3), max_size=4),
    title=st.sampled_from(TITLES),
    bullet=st.sampled_from(["- ", "* ", "  - ", "1. "]),
    gap=st.sampled_from(["\n", "\n\n", "  \n"]),
    wrap=st.booleans(),
)
def test_any_layout_gives_the_same_entries(sections, title, bullet, gap, wrap):
    rows, expected = [], []
    for number, sentences in enumerate(sections):
        rows.append(title.format(v=f"1.{number}"))
        for words in sentences:
            rows.append(bullet + ("\n    " if wrap else " ").join(words))
            expected.append((f"1.{number}", " ".join(words)))
    assert read(gap.join(rows)) == expected


@given(st.text("#-=*`~[]()<!>.:|_ \n\t1.2va", max_size=60))
def test_any_text_is_read(text):
    for entry in read_changelog(text):
        assert entry.text
        assert text.split("\n")[entry.line - 1].strip()
