"""Whatever a release calls its files, functions and cases stays text in every format."""

import json
import re
import unicodedata
from dataclasses import fields, is_dataclass, replace
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kerneldiff import render
from tests.report import samples

AWKWARD = [
    "<img src=x> </details></pre></title> <b>",
    "[link](//example.invalid) ![i](x) <example.invalid> www.example.invalid &amp; *a* ~~b~~",
    "@someone #12 GH-12 org/repo#3 :smile: a@example.invalid",
    "`` ` `a`<i>`b`\n```\n# heading\n- item\n1. item | cell\\",
    "\x1b[31m \x1b]0;title\x07 \x9b2J \r \x08 \u202e \u2066 \u200b \u2028 \udc80 \x00",
    "\n::warning::text\n  ::notice::text ##[group]text ##vso[task]",
    "word " * 17 + "::warning::wrapped " * 9,
    "[bold red]rich[/] [/nothing] {0} {{ 1 + 1 }}",
    '" onfocus="x',
    "1. > - ===",
]
OURS = {"command", "status", "numerics", "sandbox"}


def tainted(value, text):
    """Every string that a release can influence gets the text."""
    if is_dataclass(value):
        own = {f.name: getattr(value, f.name) for f in fields(value) if f.name not in OURS}
        return replace(value, **{name: tainted(item, text) for name, item in own.items()})
    if isinstance(value, tuple):
        return tuple(tainted(item, text) for item in value)
    if type(value) is not str:
        return value
    if value.startswith("--- "):
        return value + "".join(f"+{row}\n {row}\n" for row in text.split("\n"))
    return text + value


def assert_inert(output):
    assert not {c for c in output if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl")} - {"\n"}
    assert not re.search(r"^\s*::|##\w*\[", output, re.MULTILINE)


def assert_only_our_markdown(output):
    ours = re.compile(r"(</?details>|<summary>(<b>[\w ]+</b>[\w :,;]*|Patch)</summary>|\s)+")
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(output):
        assert token.type not in ("table_open", "blockquote_open", "ordered_list_open", "hr")
        assert token.type != "html_block" or ours.fullmatch(token.content)
        for child in token.children or ():
            assert re.fullmatch(r"text|code_inline|(strong|em)_(open|close)", child.type)
            if child.type == "text":
                assert not re.search(r"[@#<\[*`]|GH-\d|www\.|:\w+:", child.content)


class Markup(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names = set()
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names |= {(tag, ""), *((tag, name) for name, _ in attributes)}


@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
@pytest.mark.parametrize("name", samples.ALL)
def test_text_formats(name, text):
    report = tainted(samples.ALL[name], text)
    assert_inert(render(report, width=80, verbose=name == "blame"))
    for format in ("json", "sarif"):
        assert_inert(render(report, format))
    assert json.loads(render(report, "json"))["package"] == report.package
    assert_inert(markdown := render(report, "markdown"))
    assert_only_our_markdown(markdown)


@pytest.mark.parametrize("name", ["blame", "history", "watch"])
def test_html(name):
    page = render(tainted(samples.ALL[name], " ".join(AWKWARD)), "html")
    assert_inert(page)
    assert Markup(page).names <= Markup(render(samples.ALL[name], "html")).names
    assert "&lt;img src=x&gt;" in page


def test_the_terminal_shows_what_it_defused():
    text = render(samples.pair(notes=("[bold]a[/] \x1b[2J \u202e",)))
    assert r"[bold]a[/] \x1b[2J \u202e" in text


def test_sarif_messages_hold_no_link():
    report = samples.pair(changes=(samples.change(effect="[a](b) {0}"),))
    (result,) = json.loads(render(report, "sarif"))["runs"][0]["results"]
    assert result["message"]["text"].endswith(r"\[a\](b) {{0}}")


@settings(max_examples=120)
@given(st.text("a1 \n`*_<>[]()@#:\\.-|!&", max_size=16))
def test_any_text_stays_text_in_markdown(text):
    found = samples.divergence(case=text, dtype=text, notes=(text,), patch=text)
    output = render(samples.pair(divergences=(found,), notes=(text,)), "markdown")
    assert_inert(output)
    assert_only_our_markdown(output)
