"""Integer constant expressions, with C's widths and signs."""

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from binloupe.types.tokens import Tokens

_LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS, 1) for sign in signs.split()}
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge,
}  # fmt: skip
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_, "^": operator.xor, "&": operator.and_, "+": operator.add, "-": operator.sub, "*": operator.mul,
}  # fmt: skip
_NUMBER = re.compile(r"(0x[\da-f]{1,32}|0b[01]{1,64}|0[0-7]{0,32}|[1-9]\d{0,30})(u?(?:ll?|i\d\d?)?u?)")
_CHARACTER = re.compile(r"\\x([\da-fA-F]+)|\\([0-7]{1,3})|\\(.)|(.)")
_ESCAPES = dict(zip("abefnrtv", (7, 8, 27, 12, 10, 13, 9, 11), strict=True))


class Value(NamedTuple):
    number: int
    bits: int = 32
    signed: bool = True


def wrapped(number: int, bits: int, signed: bool) -> Value:
    number %= 1 << bits
    return Value(number - (1 << bits) if signed and number >> bits - 1 else number, bits, signed)


def characters(literal: str) -> list[int]:
    """The codes between the quotes of a character or a string."""
    found = _CHARACTER.findall(literal[literal.index(literal[-1]) + 1 : -1])
    return [
        int(digits, 16)
        if digits
        else int(octal, 8)
        if octal
        else _ESCAPES.get(escaped) or ord(escaped or plain)
        for digits, octal, escaped, plain in found
    ]


class Evaluator:
    """As it stands, this is `#if`'s: every integer has 64 bits, and a name that is left is 0."""

    int_bits = long_bits = 64

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self._skipping = 0

    def named(self) -> Value:
        self.tokens.take()
        return self.integer(0)

    def cast(self) -> Value | None:
        """At an opening parenthesis: the operand's value in its new type, if a type follows."""
        return None

    def integer(self, number: int) -> Value:
        return Value(number, self.int_bits)

    def expression(self) -> Value:
        condition = self._binary(1)
        if not self.tokens.accept("?"):
            return condition
        first = self._unless(not condition.number, self.expression)
        self.tokens.expect(":")
        second = self._unless(bool(condition.number), self.expression)
        return wrapped((first if condition.number else second).number, *_common(first, second))

    def _unless(self, skipped: bool, read: Callable[[], Value]) -> Value:
        """An operand that C does not evaluate may divide by zero."""
        self._skipping += skipped
        value = read()
        self._skipping -= skipped
        return value

    def _binary(self, lowest: int) -> Value:
        left = self.unary()
        while (level := _PRECEDENCE.get(self.tokens.peek(), 0)) >= lowest:
            sign = self.tokens.take()
            decided = sign in ("&&", "||") and bool(left.number) == (sign == "||")
            right = self._unless(decided, lambda: self._binary(level + 1))
            left = self._apply(sign, left, right)
        return left

    def _apply(self, sign: str, left: Value, right: Value) -> Value:
        if sign in ("&&", "||"):
            return self.integer(int((all if sign == "&&" else any)((left.number, right.number))))
        if sign in ("<<", ">>"):
            # `1 << 40` is not defined for an int, and whoever writes it in an enum means the wider number.
            count = self._checked(right.number, 0 <= right.number < 64, "a shift is out of range")
            shifted = left.number << count if sign == "<<" else left.number >> count
            return wrapped(shifted, left.bits if count < left.bits else 64, left.signed)
        kind = _common(left, right)
        a, b = wrapped(left.number, *kind).number, wrapped(right.number, *kind).number
        if sign in _COMPARISONS:
            return self.integer(int(_COMPARISONS[sign](a, b)))
        if sign in _ARITHMETIC:
            return wrapped(_ARITHMETIC[sign](a, b), *kind)
        b = self._checked(b, b != 0, "division by zero")
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return wrapped(quotient if sign == "/" else a - quotient * b, *kind)

    def _checked(self, operand: int, fits: bool, cause: str) -> int:
        if not fits and not self._skipping:
            raise self.tokens.error(f"A constant cannot be worked out: {cause}.")
        return operand if fits else 1

    def unary(self) -> Value:
        tokens = self.tokens
        text = tokens.peek()
        if tokens.accept("+", "-", "~", "!"):
            number, bits, signed = self.unary()
            if text == "!":
                return self.integer(int(not number))
            return wrapped({"+": number, "-": -number, "~": ~number}[text], bits, signed)
        if text == "(":
            if value := self.cast():
                return value
            tokens.take()
            value = self.expression()
            tokens.expect(")")
            return value
        if text.isidentifier():
            return self.named()
        if len(text) > 2 and text.endswith("'"):
            codes = characters(tokens.take())
            joined = sum(code << 8 * position for position, code in enumerate(reversed(codes)))
            return self.integer(wrapped(joined, 32, True).number)
        return self._number()

    def _number(self) -> Value:
        """The first type that holds it, of those that its suffix and its base allow."""
        if not (literal := _NUMBER.fullmatch(self.tokens.peek().lower())):
            raise self.tokens.unexpected()
        digits, suffix = literal.groups()
        number = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
        least = 64 if "ll" in suffix or "64" in suffix else self.long_bits if "l" in suffix else self.int_bits
        for bits in (least, 64):
            if "u" not in suffix and number < 1 << bits - 1:
                value = Value(number, bits)
            elif ("u" in suffix or digits[0] == "0" or bits == 64) and number < 1 << bits:
                value = Value(number, bits, False)
            else:
                continue
            self.tokens.take()
            return value
        raise self.tokens.error("A constant is wider than 64 bits.")


def _common(left: Value, right: Value) -> tuple[int, bool]:
    bits = max(left.bits, right.bits)
    return bits, all(value.signed or value.bits < bits for value in (left, right))
