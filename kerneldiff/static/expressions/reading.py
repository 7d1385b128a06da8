"""One release's definitions as statements and sites, and which of them are about numbers."""

import ast
import builtins
import re
from collections.abc import Callable
from functools import cache, lru_cache

from kerneldiff.static.expressions import vocabulary
from kerneldiff.static.expressions.body import Distant, read_body
from kerneldiff.static.expressions.conversion import Meaning
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.index.code import CodeIndex
from kerneldiff.static.index.facts import NameUse, facts
from kerneldiff.static.index.names import Symbol
from kerneldiff.static.index.outline import DEFINITIONS
from kerneldiff.static.index.paths import is_test_path
from kerneldiff.static.index.syntax import nodes_in

_KERNEL = re.compile(
    r"(triton|gluon|tilelang|helion)\.language|\.pallas\.(?!pallas_call|BlockSpec)[a-z_]+$"
    r"|cutlass\.cute|cuda\.tile\.(?!launch|cdiv)"
)
_ARRAY_TYPE = re.compile(r"Array|Tensor|ndarray|\bRef\b")
_WHOLE_REF = re.compile(r"_ref(\.at)?\[[^\]]*(\.\.\.|:|,|\.ds)")  # As no dictionary is indexed.
_PRINTS = re.compile(r"__(\w*repr|str|format)__")
_SIGN_OF_ARRAYS = re.compile(r"Array|Tensor|ndarray|def (forward|__call__)\(|\b(j?np|tl|F|lax)\.")
_KERNEL_PATH = re.compile(r"kernel|(^|/)ops?/|pallas|triton|xla|attention|loss|nn/|lax/|numpy/")
_DENSE = re.compile(r"\b(exp|log|softmax|einsum|r?sqrt|matmul|dot|cumsum)\(")
_SETS_STATE = re.compile(r"\bself\.(\w+ *[-+*/]?=[^=]|register_)")
_SIZE_METHODS = {"shape", "ndim", "dtype", "bit_length", "itemsize"}
_NONE = Distant()
_LONGEST_CONSTANT = 600  # A longer one is a table, and is compared only by name.


class Reading:
    def __init__(self, code: CodeIndex, identity: Callable[[Symbol], str]) -> None:
        self.code, self.names, self.identity = code, code.names, identity
        self._constants: dict[Symbol, Term | None] = {}
        self._bearing: dict[Symbol, bool] = {}
        self._mathematical: dict[Symbol, bool] = {}
        self._used: dict[Symbol, list[str]] = {}
        self._knowing: dict[str, bool] = {}
        self.is_numeric = cache(self._is_numeric)

    def statements(self, symbol: Symbol, distant: Distant = _NONE) -> list[Statement]:
        """Raises SyntaxError."""
        meanings: dict[NameUse, Meaning] = {}

        def meaning(reference: NameUse) -> Meaning:
            if reference not in meanings:
                meanings[reference] = self._meaning(symbol, reference)
            return meanings[reference]

        return read_body(symbol.path, symbol.binding, meaning, distant)

    def _meaning(self, symbol: Symbol, reference: NameUse) -> Meaning:
        targets = self.names.targets(symbol, reference)
        if not targets:
            builtin = hasattr(builtins, reference.name.partition(".")[0])
            return Meaning(f"builtins.{reference.name}" if builtin else reference.name)
        found, rest = targets[0]
        if found is None:
            return Meaning(rest)
        if found.binding.kind in DEFINITIONS or self.code.definition(found):
            return Meaning(".".join(filter(None, (self.identity(found), rest))), own=True)
        value = self._constant(found) if len(targets) == 1 else None
        return Meaning(found.binding.name, value=value, rest=rest)

    def _constant(self, symbol: Symbol) -> Term | None:
        binding = symbol.binding
        if symbol not in self._constants:
            self._constants[symbol] = None
            if len(binding.text) < _LONGEST_CONSTANT and not binding.amendments:
                assigned = (s for s in self.statements(symbol) if s.target == binding.short_name)
                value = next((statement.term.args[0] for statement in assigned), None)
                # `X = tl.constexpr(20.0)` is how a Triton kernel is given a constant.
                if value and value.op == "constexpr" and value.args:
                    value = value.args[0]
                self._constants[symbol] = value
        return self._constants[symbol]

    def _used_names(self, symbol: Symbol) -> list[str]:
        if symbol not in self._used:
            targets = (self.names.targets(symbol, r)[:1] for r in facts(symbol.binding).references)
            self._used[symbol] = [
                self.names.dotted(found) if found else rest
                for one in targets
                for found, rest in one
            ]
        return self._used[symbol]

    def is_kernel(self, symbol: Symbol) -> bool:
        """Code that runs on the device: Triton, Pallas and the like."""
        if symbol.binding.kind not in ("function", "method"):
            return False
        return self._takes_refs(symbol) or any(map(_is_device_name, self._used_names(symbol)))

    def _takes_refs(self, symbol: Symbol) -> bool:
        """Pallas names its buffers `x_ref`, but so does any code that keeps references."""
        if not re.search(r"\w_ref\b", facts(symbol.binding).signature):
            return False
        indexed = _WHOLE_REF.search(symbol.binding.text) is not None
        return indexed or b"pallas" in self.code.release.read(symbol.path)

    def computes_on_arrays(self, symbol: Symbol) -> bool:
        said = facts(symbol.binding)
        if symbol.binding.kind not in ("function", "method") or said.error:
            return False
        if _ARRAY_TYPE.search(said.signature) or any(map(_is_array_work, self._used_names(symbol))):
            return True
        likely = not vocabulary.ARRAY_METHODS.isdisjoint(said.methods)
        likely = likely or symbol.binding.short_name in ("forward", "backward")
        return (likely and self.knows_arrays(symbol.path)) or self.is_kernel(symbol)

    def _is_numeric(self, symbol: Symbol) -> bool:
        """It computes on arrays, or works out a number for something that does."""
        if _PRINTS.fullmatch(symbol.binding.short_name):
            return False
        if self.computes_on_arrays(symbol):
            return True
        said = facts(symbol.binding)
        if symbol.binding.kind not in ("function", "method") or said.error:
            return False
        if not said.calculates or not _SIZE_METHODS.issuperset(said.methods):
            return False
        nodes = nodes_in(symbol.binding.node)
        if any(isinstance(node, ast.Return) and _is_text(node) for node in nodes):
            return False
        return self._serves_array_code(symbol)

    def _serves_array_code(self, symbol: Symbol) -> bool:
        return any(map(self.computes_on_arrays, self.code.graph.each_user(symbol)))

    def is_mathematical(self, symbol: Symbol) -> bool:
        """Narrower than `is_numeric`: the mathematics itself, and not the code around it."""
        if symbol not in self._mathematical:
            path, binding = symbol
            on_arrays = binding.kind == "value" or self.computes_on_arrays(symbol)
            placed = _KERNEL_PATH.search(path.partition("/")[2] or path)
            self._mathematical[symbol] = on_arrays and bool(placed or _DENSE.search(binding.text))
        return self._mathematical[symbol]

    def bears_on_arrays(self, symbol: Symbol) -> bool:
        """Wider than `is_numeric`: it also wraps array code, sets it up, or answers it."""
        if symbol not in self._bearing:
            self._bearing[symbol] = not facts(symbol.binding).error and self._bears(symbol)
        return self._bearing[symbol]

    def _bears(self, symbol: Symbol) -> bool:
        path, binding = symbol
        if is_test_path(path) or _PRINTS.fullmatch(binding.short_name):
            return False
        if binding.kind == "class":
            return self._holds_array_code(symbol)
        if self.is_numeric(symbol) or self._libraries(symbol) or self._is_formula(symbol):
            return True
        sets_up = binding.owner and _SETS_STATE.search(binding.text)
        if sets_up and binding.owner and self._holds_array_code(Symbol(path, binding.owner)):
            return True
        if any(map(self._holds_array_code, self.code.graph.uses(symbol))):
            return True
        answers = self.knows_arrays(path) and "return " in binding.text and not binding.owner
        return answers and self._serves_array_code(symbol)

    def _holds_array_code(self, symbol: Symbol) -> bool:
        """By its text where that tells, since a class may have hundreds of methods to parse."""
        if symbol.binding.kind == "value" or not self.knows_arrays(symbol.path):
            return False
        if _shows_arrays(symbol.binding.text):
            return True
        return symbol.binding.kind != "class" and self.computes_on_arrays(symbol)

    def _is_formula(self, symbol: Symbol) -> bool:
        """Operators alone, as in `gate * up`, work on arrays too."""
        said = facts(symbol.binding)
        plain = said.calculates and not said.words and _SIZE_METHODS.issuperset(said.methods)
        return plain and self.knows_arrays(symbol.path)

    def _libraries(self, symbol: Symbol) -> set[str]:
        return {
            name.partition(".")[0] for name in self._used_names(symbol)
        } & vocabulary.ARRAY_LIBRARIES

    def may_overwrite(self, symbol: Symbol) -> bool:
        """In JAX and in Triton, `x += y` leaves the caller's array as it was."""
        return not self._libraries(symbol) & {"jax", "flax"} and not self.is_kernel(symbol)

    def knows_arrays(self, path: str) -> bool:
        if path not in self._knowing:
            imports = (b for b in self.names.scope(path).bindings if b.kind == "import")
            sources = {self.names.absolute(path, b.source).partition(".")[0] for b in imports}
            self._knowing[path] = not sources.isdisjoint(vocabulary.ARRAY_LIBRARIES)
        return self._knowing[path]

    def callees(self, symbol: Symbol) -> dict[str, Symbol]:
        """The release's own functions that it uses, by identity."""
        used = self.code.graph.uses(symbol)
        return {self.identity(s): s for s in used if s.binding.kind in ("function", "method")}


@lru_cache(maxsize=5_000)
def _shows_arrays(text: str) -> bool:
    return _SIGN_OF_ARRAYS.search(text) is not None


@lru_cache(maxsize=20_000)
def _is_device_name(name: str) -> bool:
    return _KERNEL.search(name) is not None and not vocabulary.dtype_name(name)


@lru_cache(maxsize=20_000)
def _is_array_work(name: str) -> bool:
    library, last = name.partition(".")[0], name.rpartition(".")[2]
    return library in vocabulary.ARRAY_LIBRARIES and _ARRAY_WORK.fullmatch(last) is not None


def _is_text(node: ast.AST) -> bool:
    parts = ast.walk(node)
    return any(isinstance(getattr(part, "value", None), str) for part in parts)


_ARRAY_WORK = re.compile(
    rf"(?!load$|store$)({vocabulary.COMPUTING.pattern})|clamp|(zeros|ones|empty|full)(_like)?"
    r"|pallas_call|triton_call|custom_[vj][jv]p|jit|vmap|shard_map|while_loop|astype|finfo"
)
