"""Conditions such as `prediction != label and loss > 2`. They are parsed, and never run as code."""

import ast
import functools
import keyword
import operator
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tfreel._errors import UsageError
from tfreel._text import listed, suggestion
from tfreel._viewer.columns import Column, Columns, Mask

MAX_LENGTH, _MAX_DEPTH = 2000, 50
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`""")
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.eq, ast.IsNot: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Mod: np.mod,
}  # fmt: skip
_HINTS = {
    r"(?<![=!<>])=(?!=)": "Compare with ==.",
    r"&|\b(AND|And)\b": "Join conditions with `and`.",
    r"\||\b(OR|Or)\b": "Join conditions with `or`.",
}
_YES, _NO = np.array(True), np.array(False)


class ExpressionError(UsageError):
    def __init__(self, message: str, start: int = 0, end: int = 0) -> None:
        """The mistake lies between those characters."""
        super().__init__(message)
        self.start, self.end = start, end


def spelled(name: str) -> str:
    """Returns a column's name as an expression has to write it."""
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain else f"`{name}`"


def _constant(value: Any) -> Column:
    if value is None:
        return Column(_NO)
    if isinstance(value, str):
        return Column(_YES, texts=np.array(value, object))
    # Left as Python's own, 0.1 is compared with a float32 column as a float32.
    return Column(_YES, value)


def _truth(values: Any) -> Column:
    return Column(_YES, np.asarray(values, bool))


class _Evaluation:
    def __init__(self, text: str, columns: Columns) -> None:
        self._text, self._columns = text, columns
        # A quoted name becomes an identifier of its length, so that every position holds.
        plain = _QUOTED.sub(lambda m: "_" * len(m[0]) if m[0][0] == "`" else m[0], text)
        self._plain = re.sub(r"\s", " ", plain)

    def _span(self, node: ast.expr) -> tuple[int, int]:
        data = self._plain.encode()
        return len(data[: node.col_offset].decode()), len(data[: node.end_col_offset].decode())

    def _source(self, node: ast.expr) -> str:
        return self._text[slice(*self._span(node))]

    def _error(self, node: ast.expr, message: str) -> ExpressionError:
        return ExpressionError(message, *self._span(node))

    def _hint(self) -> None:
        bare = _QUOTED.sub(lambda match: "_" * len(match[0]), self._text)
        for pattern, hint in _HINTS.items():
            if found := re.search(pattern, bare):
                raise ExpressionError(hint, *found.span())

    def result(self) -> Mask:
        self._hint()
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self._plain, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            at = min((getattr(error, "offset", 0) or len(self._text)), len(self._text)) - 1
            raise ExpressionError(
                "The condition breaks off or goes wrong here. One reads like: "
                'label == "cat" and loss > 2. Put a name with spaces in `backticks`.',
                at,
                at + 1,
            ) from None
        names = (self._source(n).strip("`") for n in ast.walk(tree) if isinstance(n, ast.Name))
        self._columns.read([name for name in names if name in self._columns])
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._condition(tree, 0), self._columns.count)

    def _condition(self, node: ast.expr, depth: int) -> Mask:
        found = self._value(node, depth)
        if found.texts is not None or found.numbers is None:
            example = (
                f"{self._source(node)} == ..."
                if found.known.ndim
                else f"{self._source(node)} in filename"
            )
            raise self._error(node, f"This is no condition. Compare it, as in: {example}")
        return found.known & (np.asarray(found.numbers) != 0)

    def _number(self, node: ast.expr, depth: int) -> tuple[Mask, Any]:
        if (found := self._value(node, depth)).numbers is None or found.owners is not None:
            raise self._error(node, f"{self._source(node)} is no number.")
        return found.known, np.asarray(found.numbers, np.float64)

    def _value(self, node: ast.expr, depth: int) -> Column:
        if (depth := depth + 1) > _MAX_DEPTH:
            raise self._error(node, f"This is nested more than {_MAX_DEPTH} deep.")
        name = self._source(node)
        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None):
                is_huge = isinstance(node.value, int) and abs(node.value) >= 2**63
                return _constant(float(name) if is_huge and name.isdecimal() else node.value)
            case ast.Name() | ast.BinOp(op=ast.Div() | ast.Sub()) | ast.Attribute() if (
                name.strip("`") in self._columns
            ):
                return self._columns[name.strip("`")]
            case ast.Name():
                return self._unknown(node, name.strip("`"))
            case ast.BoolOp():
                join = np.logical_and if isinstance(node.op, ast.And) else np.logical_or
                return _truth(
                    functools.reduce(join, (self._condition(v, depth) for v in node.values))
                )
            case ast.UnaryOp(op=ast.Not()):
                return _truth(~self._condition(node.operand, depth))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return _constant(-number if abs(number) < 2**63 else -np.inf)
            case ast.UnaryOp(op=ast.USub()):
                known, numbers = self._number(node.operand, depth)
                return Column(known, -numbers)
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                (own, a), (other, b) = (
                    self._number(node.left, depth),
                    self._number(node.right, depth),
                )
                numbers = _ARITHMETIC[type(node.op)](a, b)
                return Column(own & other & ~np.isnan(numbers), numbers)
            case ast.Call(func=ast.Name(id="abs"), args=[argument], keywords=[]):
                known, numbers = self._number(argument, depth)
                return Column(known, np.abs(numbers))
            case ast.Call(func=ast.Name(id="len"), args=[argument], keywords=[]):
                return self._length(argument, depth)
            case ast.Compare():
                pairs = zip(
                    [node.left, *node.comparators], node.ops, node.comparators, strict=False
                )
                return _truth(
                    functools.reduce(np.logical_and, (self._compared(*p, depth) for p in pairs))
                )
        raise self._error(
            node,
            "A condition has columns, numbers, quoted text, comparisons, + - * / %, "
            "and, or, not, in, abs() and len(), and nothing else.",
        )

    def _unknown(self, node: ast.expr, name: str) -> Column:
        try:
            return self._columns[name]
        except UsageError as error:
            is_class = name in self._columns.class_names("label")
            message = f'Put text in quotes: "{name}".' if is_class else str(error)
            raise self._error(node, message) from None

    def _length(self, node: ast.expr, depth: int) -> Column:
        found = self._value(node, depth)
        if found.owners is not None:
            return Column(_YES, np.bincount(found.owners, minlength=self._columns.count))
        if found.texts is None:
            raise self._error(node, "len takes text or a list.")
        return Column(found.known, np.vectorize(len, "q")(found.texts))

    def _compared(self, left: ast.expr, how: ast.cmpop, right: ast.expr, depth: int) -> Mask:
        a = self._value(left, depth)
        if isinstance(how, ast.In | ast.NotIn):
            known, is_in = self._within(a, left, right, depth)
            return known & (is_in if isinstance(how, ast.In) else ~is_in)
        b = self._value(right, depth)
        for own, node in ((a, left), (b, right)):
            if own.owners is not None:
                raise self._error(node, f'This is a list. Write: "name" in {self._source(node)}')
        return self._matches(a, _COMPARISONS[type(how)], b, left, right)

    def _matches(self, a: Column, compare: Any, b: Column, left: ast.expr, right: ast.expr) -> Mask:
        """A missing value makes every comparison false, but that with None."""
        if any(own.numbers is None and own.texts is None for own in (a, b)):
            is_equal = ~a.known & ~b.known
            return is_equal if compare is operator.eq else ~is_equal & (compare is operator.ne)
        has_own_classes = a.classes and b.classes and a.classes != b.classes
        if a.numbers is not None and b.numbers is not None and not has_own_classes:
            return a.known & b.known & compare(a.numbers, b.numbers)
        if a.texts is None or b.texts is None:
            text, number = (right, left) if a.texts is None else (left, right)
            raise self._error(
                right, f"{self._source(text)} is text, and {self._source(number)} is a number."
            )
        for own, other, node in ((a, b.texts, right), (b, a.texts, left)):
            if own.classes and other.ndim == 0 and (name := other.item()) not in own.classes:
                near = suggestion(name, own.classes) or f" They are {listed(own.classes)}."
                raise self._error(node, f"No class is called {name!r}.{near}")
        return a.known & b.known & np.asarray(compare(a.texts, b.texts), bool)

    def _within(self, a: Column, left: ast.expr, right: ast.expr, depth: int) -> tuple[Mask, Mask]:
        if isinstance(right, ast.List | ast.Tuple | ast.Set) and a.owners is None:
            hits = (
                self._matches(a, operator.eq, self._value(own, depth), left, own)
                for own in right.elts
            )
            return a.known, functools.reduce(np.logical_or, hits, _NO)
        b = self._value(right, depth)
        if b.owners is not None and not a.known.ndim:
            owners = b.owners[self._matches(b, operator.eq, a, right, left)]
            return _YES, np.bincount(owners, minlength=self._columns.count) > 0
        if a.texts is None or b.texts is None or a.owners is not None or b.owners is not None:
            raise self._error(right, "`in` takes a list such as [1, 2], or looks for text in text.")
        return a.known & b.known, np.vectorize(operator.contains, "?")(b.texts, a.texts)


def matching(text: str, columns: Columns) -> Mask:
    """Returns which records meet the condition. Raises ExpressionError."""
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"A condition has at most {MAX_LENGTH:,} characters.")
    margin = len(text) - len(text.lstrip())
    try:
        return _Evaluation(text.strip(), columns).result()
    except ExpressionError as error:
        raise ExpressionError(str(error), error.start + margin, error.end + margin) from None
