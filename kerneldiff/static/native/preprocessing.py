"""Source without comments and directives, with every line in its place.

No build's flags are known, so all branches of an `#if` are kept side by side. Branches that are
not whole statements cannot be, and the file is then read once for each: those are its variants.
"""

import re
from dataclasses import dataclass, field

# Where each alternative begins with a literal, a search skips quickly to the next candidate.
STRING = r"""R"(?P<fence>\w*)\(.*?\)(?P=fence)"|"(?:\\.|[^"\\\n])*"|'(?<!\w')(?:\\.|[^'\\\n])+'"""
_REMARK = re.compile(rf"//(?:[^\n\\]+|\\\n?)*|/\*.*?(?:\*/|\Z)|{STRING}", re.DOTALL)
_STRING = re.compile(STRING, re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*+#[ \t]*(\w*)((?:[^\n\\]++|\\(?:[ \t]*\n)?)*+)", re.MULTILINE)
_CONTINUATION = re.compile(r"\\(?=[ \t]*\n)")
_DEFINE = re.compile(r"\s*(\w+)(?:\(([^)]*)\))?(.*)", re.DOTALL)
_HINT = re.compile(r'\b_Pragma\s*\("[^"]*"\)|\b[A-Z_]*(UNROLL|PRAGMA)[A-Z_]*(\(\w*\))?(?=\s+for\b)')
ATTRIBUTE = re.compile(
    r"\b(?:__launch_bounds__|__attribute__|__align__|alignas|__declspec|__cluster_dims__"
    r"|__maxnreg__|\w*LAUNCH_BOUNDS\w*)\s*(?=\()"
)
# What tree-sitter's grammar lacks, and changes no value.
_UNKNOWN = re.compile(
    r"\btypename(?=\s+\w+(::|<))|(?<=\])\s*(__host__\s*)?__device__|\b__vector\b|\bconstexpr(?=\s*\{)"
)
_UNENDED = re.compile(r"(?m)^([ \t]*[A-Z][A-Z0-9]*_\w+\([^;{}()]*\))(?=\s+(?!else)[A-Za-z_}])")
_BLANKS = re.sub(rb".", b" ", bytes(range(256)))
_MOST_VARIANTS = 8


@dataclass(frozen=True)
class Macro:
    name: str
    parameters: tuple[str, ...] | None  # None for one that takes no parentheses.
    body: str
    line: int

    def expanded(self, arguments: list[str]) -> str:
        given = dict(zip(self.parameters or (), arguments, strict=False))
        text = re.sub(r"\w+", lambda word: given.get(word[0], word[0]), self.body)
        return re.sub(r"#\s*(\w+)", r'"\1"', re.sub(r"\s*##\s*", "", text))


@dataclass
class Preprocessed:
    code: str = ""
    macros: list[Macro] = field(default_factory=list)
    directives: list[str] = field(default_factory=list)  # Conditions, includes and pragmas.
    variants: int = 1


def blank(text: str) -> str:
    return text.encode("ascii", errors="replace").translate(_BLANKS).decode()


def without_strings(code: str) -> str:
    """Of the same length, so that brackets can be counted."""
    return _STRING.sub(lambda found: f'"{blank(found[0][2:])}"', code)


def closing(shape: str, start: int) -> int:
    """Just past the bracket that closes the one at `start`, or the end if none does."""
    opener, depth = shape[start], 0
    for found in _PAIRS[opener].finditer(shape, start):
        if len(found[0]) == 1:
            depth += 1 if found[0] == opener else -1
        if not depth:
            return found.end()
    return len(shape)


_PAIRS = {
    "(": re.compile(r"[()]"),
    "{": re.compile(r"[{}]"),
    "<": re.compile(r"\((?:[^()]|\([^()]*\))*\)|->|[<>]"),  # A comparison stands in parentheses.
}


def without_groups(text: str, *openers: re.Pattern[str]) -> str:
    """Blanks each match, and the brackets that follow it."""
    for opener in openers:
        end = 0
        while found := opener.search(text, end):
            end = closing(text, found.end())
            text = text[: found.start()] + blank(text[found.start() : end]) + text[end:]
    return text


def parsable(code: str) -> str:
    code = _UNKNOWN.sub(lambda found: blank(found[0]), without_groups(code, ATTRIBUTE))
    return _UNENDED.sub(r"\1;", code)


def preprocess(text: str, variant: int = 0) -> Preprocessed:
    text = text.encode("ascii", errors="replace").decode()  # The parser counts bytes.
    text = _REMARK.sub(lambda found: blank(found[0]) if found[0][0] == "/" else found[0], text)
    result = Preprocessed()
    groups: list[list[str]] = [[""]]  # The branches of each open `#if`, after the file itself.
    disabled: list[bool] = []
    position, line = 0, 1

    def close() -> None:
        branches = groups.pop()
        if disabled.pop():
            branches[0] = blank(branches[0])
        if not all(map(_is_whole, branches)):
            result.variants = min(max(result.variants, len(branches)), _MOST_VARIANTS)
            kept = min(variant, len(branches) - 1)
            branches = [b if n == kept else blank(b) for n, b in enumerate(branches)]
        groups[-1][-1] += "".join(branches)

    for found in _DIRECTIVE.finditer(text):
        line += text.count("\n", position, found.start())
        groups[-1][-1] += text[position : found.start()] + blank(found[0])
        word, rest = found[1], _CONTINUATION.sub(" ", found[2])
        if word == "define" and (parts := _DEFINE.match(rest)):
            names = None if parts[2] is None else tuple(re.findall(r"\w+", parts[2]))
            result.macros.append(Macro(parts[1], names, _without_hints(parts[3]), line))
        elif word not in ("error", "warning", "endif") and not re.match(r"\s*(once|mess)", rest):
            result.directives.append(f"{word} {''.join(rest.split())}")
        if word.startswith("if"):
            groups.append([""])
            disabled.append(rest.strip() == "0")
        elif word.startswith("el") and disabled:
            groups[-1].append("")
        elif word == "endif" and disabled:
            close()
        position, line = found.end(), line + found[0].count("\n")
    groups[-1][-1] += text[position:]
    while disabled:
        close()
    result.code = _without_hints(groups[0][0])
    return result


def _without_hints(code: str) -> str:
    has_any = "UNROLL" in code or "PRAGMA" in code or "_Pragma" in code
    return _HINT.sub(lambda found: blank(found[0]), code) if has_any else code


def _is_whole(branch: str) -> bool:
    shape = without_strings(branch).strip()
    balanced = all(shape.count(a) == shape.count(b) for a, b in ("()", "{}"))
    ends = not shape or shape[-1] in ";}" or re.search(r"(^|\n)\s*[A-Z_]+\w*\(.*\)\Z", shape)
    return balanced and bool(ends) and not shape.startswith("else")
