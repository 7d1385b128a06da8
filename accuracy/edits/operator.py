"""What an operator is, and how its proposal becomes a patch."""

import ast
import difflib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from accuracy.edits.sites import Site

# Takes a site and its node. Gives the node's new text, or None where it does not apply.
Rewrite = Callable[[Site, Any], str | None]


@dataclass(frozen=True)
class Operator:
    name: str
    kind: str
    node_type: type[ast.AST]
    rewrite: Rewrite
    batch: int


class Operators(list[Operator]):
    def add(
        self, kind: str, node_type: type[ast.AST], *, batch: int = 1
    ) -> Callable[[Rewrite], Rewrite]:
        """A new operator takes a new `batch`, so that the earlier draws stay as they are."""

        def register(rewrite: Rewrite) -> Rewrite:
            self.append(
                Operator(rewrite.__name__.replace("_", "-"), kind, node_type, rewrite, batch)
            )
            return rewrite

        return register


@dataclass(frozen=True)
class Edit:
    operator: Operator
    site: Site
    replacement: str

    def source(self) -> str:
        """The whole file, edited."""
        text = self.site.file.text
        start, end = self.site.file.span(self.site.node)
        bare = text[:start] + self.replacement + text[end:]
        if not isinstance(self.site.node, ast.expr):
            return bare
        # Brackets only where they matter, as a person would write it.
        bracketed = f"{text[:start]}({self.replacement}){text[end:]}"
        try:
            same = ast.dump(ast.parse(bare)) == ast.dump(ast.parse(bracketed))
        except SyntaxError:
            same = False
        return bare if same else bracketed

    def patch(self) -> str:
        path = self.site.file.path
        old, new = (text.splitlines(True) for text in (self.site.file.text, self.source()))
        return "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
            for line in difflib.unified_diff(old, new, f"a/{path}", f"b/{path}")
        )

    def lines(self) -> tuple[int, int]:
        """Where a right suspect points: the statement, or a block's header, old or new."""
        statement = self.site.statement
        last = statement.end_lineno or statement.lineno
        if statement is not self.site.node and hasattr(statement, "body"):
            last = max(statement.lineno, statement.body[0].lineno - 1)
        added = self.replacement.count("\n") - self.site.text(self.site.node).count("\n")
        return statement.lineno, last + max(added, 0)


def propose(operators: list[Operator], site: Site) -> list[Edit]:
    return [
        Edit(operator, site, replacement)
        for operator in operators
        if isinstance(site.node, operator.node_type)
        and (replacement := operator.rewrite(site, site.node))
    ]
