"""A helper that only one release has: code may have moved to it, or may come with it."""

from collections.abc import Iterator
from dataclasses import replace

from kerneldiff.model import Action
from kerneldiff.static.changes.site_changes import SiteChanges, lone_finding
from kerneldiff.static.expressions.reading import Reading
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.index.names import Symbol
from kerneldiff.static.matching.alignment import terms_of
from kerneldiff.static.rules.hits import Hit
from kerneldiff.static.rules.patterns import Matcher

_SMALL = 12  # Statements. A larger new function is a new feature, not an edit.


def follow_helpers(
    sites: SiteChanges, matcher: Matcher, old: tuple[Reading, Symbol], new: tuple[Reading, Symbol]
) -> Iterator[tuple[Symbol, Hit]]:
    """Tells `sites` what only moved, and yields the sites that a small new helper brings."""
    for (reading, caller), (other, twin), is_new in ((new, old, True), (old, new, False)):
        mine, theirs = reading.callees(caller), other.callees(twin)
        body = sites.alignment.new if is_new else sites.alignment.old
        for name in sorted(mine.keys() - theirs.keys()):
            helper = mine[name]
            unshared = name == reading.names.dotted(helper) and _lacks(other, helper)
            if not (sites.lone or unshared) or not reading.computes_on_arrays(helper):
                continue
            steps = reading.statements(helper)
            small = unshared and len(steps) <= _SMALL
            calls = [term for term in terms_of(body) if term.is_call and term.label == name]
            results = {call: _inlined(call, helper, steps) for call in calls if small}
            # Code that can be compared inside the helper needs no excuse for having moved there.
            own = sites.cancel(matcher.sites(steps), new=is_new, explain=not any(results.values()))
            brought = (lone_finding(site, Action.ADDED) for site in own if site.rule.new_code)
            if small and is_new and (findings := list(filter(None, brought))):
                sites.explained.update(call.statement for call in calls)
                yield from ((helper, finding) for finding in findings)
            else:
                sites.replaced |= {call: result for call, result in results.items() if result}


def _lacks(other: Reading, helper: Symbol) -> bool:
    """The other release has the helper's file, and not the helper."""
    targets = other.names.resolve(helper.path, helper.binding.name)
    return helper.path in other.code.release.files and not any(t.symbol for t in targets)


def _inlined(call: Term, helper: Symbol, steps: list[Statement]) -> Term | None:
    """What the call returns, in the caller's terms, if the helper runs straight through."""
    kinds = [step.kind for step in steps if step.kind not in ("assign", "default", "decorator")]
    parameters = getattr(helper.binding.node, "args", None)
    if kinds != ["return"] or not parameters or helper.binding.owner:
        return None
    names = (parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args))
    given = dict(zip(names, call.positional, strict=False))
    given |= {arg.label: arg.args[0] for arg in call.args if arg.op == "named"}
    done: dict[Term, Term] = {}

    def filled(term: Term) -> Term:
        if term not in done:
            assigned = any(source.kind != "default" for source in term.definitions)
            if term.op != "local":
                done[term] = replace(term, args=tuple(map(filled, term.args)))
            elif not assigned and term.label in given:
                done[term] = given[term.label]
            else:
                done[term] = filled(term.value) if term.value else term
        return done[term]

    return filled(steps[-1].term)
