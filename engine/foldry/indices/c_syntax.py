"""Integer expressions as compilers print them in C, CUDA and OpenCL."""

import re
from collections.abc import Collection

from foldry.algebra.tree import Operator, Term
from foldry.indices.building import Builder, Parsed

_TYPE_WORD = r"(?:u?int(?:8|16|32|64)(?:_t)?|u?(?:int|long|short|char)|(?:un)?signed|s?size_t|bool)"
_TYPE = rf"{_TYPE_WORD}(?:\s+{_TYPE_WORD}){{0,3}}"
CAST = rf"\(\s*{_TYPE}\s*\)|\bstatic_cast\s*<\s*{_TYPE}\s*>|\b{_TYPE_WORD}(?=\s*\()"
_TOKEN = re.compile(
    rf"(?P<cast>{CAST})|(?P<number>\d[\w.]*)|(?:std::)?(?P<name>[^\W\d]\w*(?:\.\w+)*)"
    r"|(?P<symbol>&&|\|\||[<>=!]=|<<|>>|//|\+\+|--|\S)"
)
_INTEGER = re.compile(r"(?:0x([\da-f]{1,99})|0([0-7]{0,99})|([1-9]\d{0,99}))[ul]{0,3}", re.I)

CONDITIONAL, UNARY = 1, 12
LEVELS = {
    "||": 2,
    "&&": 3,
    "|": 4,
    "^": 5,
    "&": 6,
    "==": 7,
    "!=": 7,
    "<": 8,
    "<=": 8,
    ">": 8,
    ">=": 8,
    "<<": 9,
    ">>": 9,
    "+": 10,
    "-": 10,
    "*": 11,
    "/": 11,
    "%": 11,
}
OPERATORS: dict[str, Operator] = {
    "||": "or", "&&": "and", "==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge",
    "+": "add", "-": "sub", "*": "mul", "/": "truncdiv", "%": "truncmod",
}  # fmt: skip
_COMPARING = (LEVELS["=="], LEVELS["<"])
_NEGATION = 4
_BORROWED_LEVELS = {"or": LEVELS["||"], "and": LEVELS["&&"], "//": LEVELS["/"]}
_BORROWED: dict[str, Operator] = {"or": "or", "and": "and", "//": "floordiv"}
_FLOORING: dict[str, Operator] = {"/": "floordiv", "%": "floormod"}
_NARROW = {"8": 8, "char": 8, "16": 16, "short": 16}


def parse_c(
    text: str, names: Collection[str], *, declared: bool = True, flooring: bool = False
) -> Parsed:
    """Text that is not `declared` to be C may mix in the default dialect's operators."""
    parser = _Parser(text, names, declared, flooring)
    term = parser.expression(CONDITIONAL)
    parser.expect("")
    return parser.finish(term)


class _Parser(Builder):
    def __init__(self, text: str, names: Collection[str], declared: bool, flooring: bool) -> None:
        super().__init__(names)
        self._declared = declared
        self._levels = LEVELS if declared else LEVELS | _BORROWED_LEVELS
        self._operators = OPERATORS | _BORROWED | (_FLOORING if flooring else {})
        tokens = [(m.lastgroup, m[m.lastgroup or 0], m.start()) for m in _TOKEN.finditer(text)]
        self._rest = [(None, "", len(text)), *reversed(tokens)]

    def expression(self, lowest: int) -> Term:
        left, compared = self._operand(), False
        while (level := self._levels.get(self._next, 0)) >= lowest:
            symbol, at = self._take()[1], self.at
            if level in _COMPARING and compared and not self._declared:
                raise self.error(
                    "C and the default dialect read a chain of comparisons differently. "
                    'Add parentheses, or "dialect": "c"'
                )
            compared = level in _COMPARING
            right = self.expression(level + 1)
            self.at = at
            if symbol in self._operators:
                left = self.apply(self._operators[symbol], left, right)
            else:
                left = self.bits(symbol, left, right)
        if lowest == CONDITIONAL and self._skip("?"):
            then = self.expression(CONDITIONAL)
            self.expect(":")
            return self.apply("select", left, then, self.expression(CONDITIONAL))
        return left

    def expect(self, wanted: str) -> None:
        if (found := self._take()[1]) != wanted:
            raise self.error(f"expected {repr(wanted) if wanted else 'an operator'}{_but(found)}")

    def _operand(self) -> Term:
        kind, token = self._take()
        match kind, token:
            case "symbol", "(":
                inner = self.expression(CONDITIONAL)
                self.expect(")")
                return inner
            case "symbol", "+":
                return self._operand()
            case "symbol", "-" | "!":
                return self.apply("neg" if token == "-" else "not", self._operand())
            case "symbol", "~":
                return self.inverted(self._operand())
            case "name", "not" if not self._declared:
                return self.apply("not", self.expression(_NEGATION))
            case "cast", _:
                return self._cast(token, self._operand())
            case "number", _:
                return self._integer(token)
            case "name", "true" | "false" | "True" | "False":
                return token.lower() == "true"
            case "name", _:
                return self._call(token) if self._next == "(" else self.variable(token)
        raise self.error(f"expected a number, a name or '('{_but(token)}")

    def _call(self, name: str) -> Term:
        at = self.at
        self.expect("(")
        args = [self.expression(CONDITIONAL)]
        while self._skip(","):
            args.append(self.expression(CONDITIONAL))
        self.expect(")")
        self.at = at
        return self.call(name, args)

    def _integer(self, token: str) -> Term:
        if not (match := _INTEGER.fullmatch(token)):
            raise self.error(f"{token[:40]!r} is not an integer of up to 100 digits")
        base = 16 if match[1] else 10 if match[3] else 8
        return self.number(int(match[1] or match[2] or match[3] or "0", base))

    def _cast(self, cast: str, term: Term) -> Term:
        """`int` and wider signed types hold every value. The others wrap around."""
        if "bool" in cast:
            return self.apply("ne", term, 0)
        signed = not re.search(r"\b(u|size_t)", cast)
        narrow = next((bits for word, bits in _NARROW.items() if word in cast), None)
        if signed and not narrow:
            return term
        wide = 64 if re.search("64|long|size_t", cast) else 32
        return self.wrapped(term, narrow or wide, signed=signed)

    @property
    def _next(self) -> str:
        return self._rest[-1][1]

    def _take(self) -> tuple[str | None, str]:
        kind, token, self.at = self._rest.pop()
        return kind, token

    def _skip(self, token: str) -> bool:
        return self._next == token and bool(self._take())


def _but(found: str) -> str:
    return f", but found {found[:40]!r}" if found else ", but the expression ends"
