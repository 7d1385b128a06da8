"""Apply the rules to one definition, or to its two versions."""

from collections.abc import Iterator, Sequence

from kerneldiff.model import Action, Family
from kerneldiff.static.changes.differences import computes
from kerneldiff.static.changes.helpers import follow_helpers
from kerneldiff.static.changes.remainder import Remainder
from kerneldiff.static.changes.reordering import Reordering
from kerneldiff.static.changes.site_changes import SiteChanges, lone_finding
from kerneldiff.static.changes.unexplained import Residue
from kerneldiff.static.expressions.reading import Reading
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.index.names import Symbol
from kerneldiff.static.index.outline import DEFINITIONS
from kerneldiff.static.index.paths import is_test_path
from kerneldiff.static.matching.alignment import Alignment, terms_of
from kerneldiff.static.matching.focus import Focus, focus
from kerneldiff.static.rules.hits import Hit, contrast, sentence, shorten
from kerneldiff.static.rules.model import Rule
from kerneldiff.static.rules.patterns import Matcher

_LONGEST_TABLE = 10_000  # Characters. An edit to a longer constant is reported as text.
_STEPS = 2  # How many assignments away from an edit a rule may find its site, or a setting.

Located = tuple[Reading, Symbol, Hit]  # With the definition that holds or reads it.


class Inspector:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.detectors = {rule.detector: rule for rule in rules if rule.detector}
        self._in_kernels = Matcher(rule for rule in rules if rule.scope != "tests")
        self._anywhere = Matcher(rule for rule in rules if rule.scope == "anywhere")
        self._in_tests = Matcher(rule for rule in rules if rule.scope == "tests")

    def _matcher(self, *sides: tuple[Reading, Symbol]) -> Matcher | None:
        reading, symbol = sides[-1]
        if is_test_path(symbol.path):
            return self._in_tests
        if any(one.is_numeric(its) for one, its in reversed(sides)):  # The new one is known.
            return self._in_kernels
        if symbol.binding.kind == "value" and len(symbol.binding.text) > _LONGEST_TABLE:
            return None
        is_setting = symbol.binding.kind == "value" and len(symbol.binding.text) < 2_000
        return self._anywhere if is_setting or reading.knows_arrays(symbol.path) else None

    def survey(self, reading: Reading, symbol: Symbol) -> Iterator[Located]:
        if symbol.binding.kind != "class" and (matcher := self._matcher((reading, symbol))):
            for site in matcher.sites(reading.statements(symbol)):
                # In a class, an empty method is how an interface is declared.
                hook = site.anchor.op == "stub" and symbol.binding.owner
                if not hook and (finding := lone_finding(site, Action.PRESENT)):
                    yield reading, symbol, finding

    def compare(
        self, before: Reading, old: Symbol, after: Reading, new: Symbol, shifted: set[str]
    ) -> Iterator[Located]:
        if new.binding.kind == "class":
            return
        is_function = new.binding.kind != "value"
        bears = is_function and (after.bears_on_arrays(new) or before.bears_on_arrays(old))
        matcher = self._matcher((before, old), (after, new)) or (self._anywhere if bears else None)
        if matcher is None:
            return
        numeric, unread = matcher is self._in_kernels, Focus()
        if is_function and not after.is_kernel(new):
            unread = focus(old.binding, new.binding, shifted, _STEPS if numeric else 1)
        old_body, new_body = before.statements(old, unread.old), after.statements(new, unread.new)
        if numeric and _work(old_body) >= 3 and (call := _only_call(new_body)):
            callee = after.callees(new).get(call.label)
            if callee and not before.names.in_module("", call.label)[0].symbol and callee != new:
                # The body moved to a new function, so that is what to compare it with.
                new, new_body = callee, after.statements(callee)
            else:
                yield after, new, self._delegation(old, call)
                return
        kept = unread.names | ({*_parameters(old)} & {*_parameters(new)})
        old_sites, new_sites = matcher.sites(old_body), matcher.sites(new_body)
        if not (numeric or bears or old_sites or new_sites):
            return
        sites = SiteChanges(Alignment(old_body, new_body, kept), old_sites, new_sites)
        found = list(follow_helpers(sites, matcher, (before, old), (after, new))) if numeric else []
        findings = list(sites.findings())
        if stubs := [finding for finding in findings if finding.rule.family is Family.STUB]:
            if numeric or not new.binding.owner:
                yield from ((after, new, finding) for finding in stubs)
            return
        is_kernel = after.is_kernel(new)
        residue = Residue(sites, self.detectors, is_kernel)
        if numeric:
            findings += Reordering(sites, self.detectors["order"], is_kernel).findings()
            findings += residue.findings()
        if bears:
            findings += Remainder(residue, mutable=after.may_overwrite(new)).findings(findings)
            findings += self._reordered_parameters(old, new)
        yield from ((after, helper, finding) for helper, finding in found)
        yield from ((after, new, finding) for finding in findings)

    def compare_loose(
        self, before: Reading, old: list[Symbol], after: Reading, new: list[Symbol]
    ) -> Iterator[Located]:
        """Statements at the level of a module, as one body."""
        if matcher := self._matcher((after, new[0]) if new else (before, old[0])):
            old_body = [step for symbol in old for step in before.statements(symbol)]
            new_body = [step for symbol in new for step in after.statements(symbol)]
            alignment = Alignment(old_body, new_body)
            sites = SiteChanges(alignment, matcher.sites(old_body), matcher.sites(new_body))
            where = (after, new[0]) if new else (before, old[0])
            yield from ((*where, finding) for finding in sites.findings())

    def _reordered_parameters(self, old: Symbol, new: Symbol) -> Iterator[Hit]:
        before, after = _parameters(old), _parameters(new)
        if [name for name in before if name in after] != [name for name in after if name in before]:
            rule, texts = self.detectors["arithmetic"], (", ".join(before), ", ".join(after))
            was, now = contrast(*texts)
            yield Hit(
                rule=rule,
                action=Action.CHANGED,
                path=new.path,
                line=new.binding.line,
                before=shorten(texts[0]),
                after=shorten(texts[1]),
                effect=f"the parameters `{was}` are now in the order `{now}`",
                weight=0.5,
            )

    def _delegation(self, old: Symbol, call: Term) -> Hit:
        rule = self.detectors["delegation"]
        return Hit(
            rule=rule,
            action=Action.CHANGED,
            path=call.statement.path,
            line=call.statement.line,
            before=f"{old.binding.end_line - old.binding.line + 1} lines of its own",
            after=shorten(call.statement.text),
            effect=sentence(rule.effects.get(Action.CHANGED, ""), new=call.op),
        )

    def override(self, reading: Reading, symbol: Symbol) -> Iterator[Located]:
        """For a new method of an old class, which takes the place of inherited array code."""
        path, binding = symbol
        if binding.kind != "method" or not binding.owner:
            return
        names = reading.names
        bases = names.bases(Symbol(path, binding.owner))
        hidden = (found for base in bases for found, _ in names.inherited(base, binding.short_name))
        if (first := next(hidden, None)) and first.binding.owner and reading.bears_on_arrays(first):
            finding = Hit(
                rule=self.detectors["arithmetic"],
                action=Action.ADDED,
                path=path,
                line=binding.line,
                before=None,
                after=f"def {binding.short_name}",
                effect=f"`{binding.short_name}` now overrides that of {first.binding.owner.name}",
            )
            yield reading, symbol, finding

    def redefinition(self, reading: Reading, symbol: Symbol, action: Action) -> Iterator[Located]:
        """For a definition that takes the name of an earlier one in its file."""
        path, binding = symbol
        scope = binding.owner.members if binding.owner else reading.names.scope(path)
        earlier = [b for b in scope.by_name.get(binding.short_name, ()) if b.shadow is binding]
        earlier = [b for b in earlier if b.kind in DEFINITIONS]
        if not earlier or is_test_path(path) or not reading.knows_arrays(path):
            return
        if binding.kind == "value" and binding.short_name in binding.text.partition("=")[2]:
            return  # It wraps the earlier one.
        rule = self.detectors["redefinition"]
        call = _only_call(reading.statements(symbol)) if binding.kind != "class" else None
        effect = sentence(
            rule.effects.get(action, ""),
            name=binding.short_name,
            old=str(earlier[-1].line),
            new=f" and now calls {call.op}" if call else "",
        )
        text = shorten(call.statement.text if call else f"def {binding.short_name}")
        gone = action is Action.REMOVED
        finding = Hit(
            rule=rule,
            action=action,
            path=path,
            line=binding.line,
            before=text if gone else None,
            after=None if gone else text,
            effect=effect,
        )
        yield reading, symbol, finding


def _parameters(function: Symbol) -> list[str]:
    given = getattr(function.binding.node, "args", None)
    return [one.arg for one in (*given.posonlyargs, *given.args)] if given else []


def _work(body: list[Statement]) -> int:
    """How many statements compute something, or launch something that does."""
    launches = ("pallas_call", "triton_call", "call")
    return sum(
        3 if any(t.op in launches for t in s.term.walk()) else any(map(computes, s.term.walk()))
        for s in body
        if s.kind != "guard"
    )


def _only_call(body: list[Statement]) -> Term | None:
    """The call, if the body does no more than return its result."""
    steps = [s for s in body if s.kind not in ("default", "decorator", "guard")]
    if not steps or steps[-1].kind != "return" or len(steps) > 3:
        return None
    call = steps[-1].term.resolved
    plain = all(step.kind == "assign" for step in steps[:-1])
    plain = plain and not any(computes(term) for term in terms_of(steps) if term is not call)
    return call if plain and call.is_call and (call.label or call.on_arrays) else None
