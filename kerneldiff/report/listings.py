"""What `rules` and `cache` print: no report, but drawn as one."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kerneldiff.report.outline import Item, Line, Outline, Section
from kerneldiff.report.wording import count

if TYPE_CHECKING:
    from kerneldiff.sources import Area
    from kerneldiff.static import Example, Rule


def rule_list(rules: Sequence["Rule"]) -> Outline:
    items = (
        Item(head=rule.name, aside=rule.family, lines=(Line(rule.summary, kind="note"),))
        for rule in sorted(rules, key=lambda rule: (rule.family, rule.name))
    )
    return Outline(
        title=count(len(rules), "rule"),
        summary="kerneldiff rules NAME explains one.",
        sections=(Section(title="Rules", items=tuple(items), headless=True),),
    )


def rule_page(rule: "Rule") -> Outline:
    effects = (Item(label=action, head=effect) for action, effect in rule.effects.items())
    return Outline(
        title=rule.name,
        context=f"family {rule.family}",
        summary=rule.summary,
        sections=(
            Section(title="What it says", items=tuple(effects)),
            Section(title="Examples", items=tuple(map(_example, rule.examples))),
        ),
    )


def _example(example: "Example") -> Item:
    sides = (("- ", example.before), ("+ ", example.after))
    code = "\n".join(mark + row for mark, text in sides for row in text.strip("\n").splitlines())
    return Item(head=example.action or "silent", tags=example.says, patches=(code,))


def rule_data(rule: "Rule") -> dict[str, object]:
    examples = [{"before": e.before, "after": e.after, "action": e.action} for e in rule.examples]
    return {
        "name": rule.name,
        "family": rule.family,
        "summary": rule.summary,
        "effects": dict(rule.effects),
        "examples": examples,
    }


def cache_page(folder: Path, areas: Sequence["Area"], *, pruned: bool) -> Outline:
    total = _size(sum(area.size for area in areas))
    items = tuple(
        Item(head=area.name, tags=count(area.entries, "entry", "entries"), aside=_size(area.size))
        for area in areas
    )
    return Outline(
        title=str(folder),
        summary=f"Removed {total}." if pruned else f"{total} in use.",
        sections=(Section(title="Areas", items=items, headless=True),) if items else (),
    )


def _size(size: int) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= factor:
            return f"{size / factor:.1f} {unit}"
    return count(size, "byte")
