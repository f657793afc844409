"""The text of one LLVM function, and the instructions for pure operations at any vector width."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from posterity.ir.kernel.code import BOOL, INT, REAL, Value

ELEMENTS = {REAL: "double", INT: "i64", BOOL: "i1"}
SUFFIXES = {REAL: "f64", INT: "i64", BOOL: "i1"}

# Multiplies and adds may fuse. Nothing may assume that values are finite: minus infinity is an ordinary log density.
REAL_INSTRUCTIONS = {
    "add": "fadd contract",
    "subtract": "fsub contract",
    "multiply": "fmul contract",
    "divide": "fdiv",
    "negate": "fneg",
    "less": "fcmp olt",
    "less_equal": "fcmp ole",
    "equal": "fcmp oeq",
    "not_equal": "fcmp une",
}
INT_INSTRUCTIONS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "and": "and",
    "or": "or",
    "shift_left": "shl",
    "shift_right": "ashr",
    "less": "icmp slt",
    "less_equal": "icmp sle",
    "equal": "icmp eq",
    "not_equal": "icmp ne",
}
ADDS = {REAL: REAL_INSTRUCTIONS["add"], INT: INT_INSTRUCTIONS["add"]}
INTRINSICS = {"sqrt", "fma", "copysign", "floor", "ceil", "trunc", "round"}


def type_text(type: str, width: int = 1) -> str:
    return ELEMENTS[type] if width == 1 else f"<{width} x {ELEMENTS[type]}>"


def suffix(type: str, width: int = 1) -> str:
    return SUFFIXES[type] if width == 1 else f"v{width}{SUFFIXES[type]}"


def literal(number: float, type: str, width: int = 1) -> str:
    text = "0x" + struct.pack(">d", number).hex() if type == REAL else str(int(number))
    return text if width == 1 else f"splat ({ELEMENTS[type]} {text})"


def lane_numbers(width: int, step: int = 1) -> str:
    return "<" + ", ".join(f"i64 {lane * step}" for lane in range(width)) + ">"


class Function:
    """Lines of a function body. Mutable state goes in stack slots, which LLVM turns into registers."""

    def __init__(self, declarations: dict[str, str]):
        self.declarations = declarations
        self.entry: list[str] = []
        self.lines: list[str] = []
        self._names = 0

    def name(self, prefix: str = "%v") -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def let(self, instruction: str, lines: list[str] | None = None) -> str:
        name = self.name()
        (self.lines if lines is None else lines).append(f"{name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def slot(self, type: str, count: int = 1) -> str:
        return self.let(f"alloca [{count} x {type}]" if count != 1 else f"alloca {type}", self.entry)

    def call(self, returns: str, symbol: str, *arguments: tuple[str, str], attributes: str = "") -> str:
        """Call something that the module does not define. Each argument is a type and a value."""
        self.declarations[symbol] = f'declare {returns} @"{symbol}"({", ".join(t for t, _ in arguments)}) {attributes}'
        text = f'call {returns} @"{symbol}"({", ".join(f"{t} {value}" for t, value in arguments)})'
        if returns != "void":
            return self.let(text)
        self.do(text)
        return ""

    def leave_unless(self, condition: str, exit: str, rare: bool = False) -> None:
        """`rare` says that the condition seldom holds."""
        onward, weights = self.name("b"), ', !prof !{!"branch_weights", i32 1, i32 10000}' * rare
        self.do(f"br i1 {condition}, label %{onward}, label %{exit}{weights}\n{onward}:")

    @contextmanager
    def branch(self, condition: str, rare: bool = False) -> Iterator[None]:
        after = self.name("b")
        self.leave_unless(condition, after, rare)
        yield
        self.do(f"br label %{after}\n{after}:")

    @contextmanager
    def counted(self, count: str, step: int = 1, start: str = "0") -> Iterator[str]:
        before, head, latch, after, counter = *(self.name("b") for _ in range(4)), self.name()
        self.do(f"br label %{before}\n{before}:")
        self.do(f"br i1 {self.let(f'icmp slt i64 {start}, {count}')}, label %{head}, label %{after}\n{head}:")
        self.do(f"{counter} = phi i64 [{start}, %{before}], [{counter}.next, %{latch}]")
        yield counter
        self.do(f"br label %{latch}\n{latch}:\n{counter}.next = add nsw i64 {counter}, {step}")
        self.do(f"br i1 {self.let(f'icmp slt i64 {counter}.next, {count}')}, label %{head}, label %{after}\n{after}:")

    def splat(self, value: str, type: str, width: int, lines: list[str] | None = None) -> str:
        vector = type_text(type, width)
        first = self.let(f"insertelement {vector} poison, {ELEMENTS[type]} {value}, i64 0", lines)
        return self.let(f"shufflevector {vector} {first}, {vector} poison, <{width} x i32> zeroinitializer", lines)

    def shuffled(self, first: str, second: str, type: str, width: int, lanes: Sequence[int]) -> str:
        """Lanes of two vectors, which are numbered on from the first into the second."""
        text, numbers = f"<{width} x {ELEMENTS[type]}>", ", ".join(f"i32 {lane}" for lane in lanes)
        return self.let(f"shufflevector {text} {first}, {text} {second}, <{len(lanes)} x i32> <{numbers}>")

    def pieces(self, vector: str, type: str, width: int, size: int) -> list[str]:
        if size == width:
            return [vector]
        return [self.shuffled(vector, "poison", type, width, range(n, n + size)) for n in range(0, width, size)]

    def joined(self, pieces: list[str], type: str, size: int) -> str:
        while len(pieces) > 1:
            pairs = zip(pieces[::2], pieces[1::2], strict=True)
            pieces, size = [self.shuffled(*pair, type, size, range(2 * size)) for pair in pairs], 2 * size
        return pieces[0]

    def across(self, vector: str, type: str, width: int) -> str:
        """The sum of the lanes."""
        while width > 1:
            low, high = self.pieces(vector, type, width, width // 2)
            width //= 2
            vector = self.let(f"{ADDS[type]} <{width} x {ELEMENTS[type]}> {low}, {high}")
        return self.let(f"extractelement <1 x {ELEMENTS[type]}> {vector}, i64 0")

    def any_lane(self, mask: str, width: int) -> str:
        return self.let(f"icmp ne i{width} {self.let(f'bitcast <{width} x i1> {mask} to i{width}')}, 0")

    def pure(self, op: Value, args: list[str], width: int) -> str:
        code, given = op.code, op.args[-1].type
        source, result = type_text(given, width), type_text(op.type, width)
        if instruction := (REAL_INSTRUCTIONS if given == REAL else INT_INSTRUCTIONS).get(code):
            return self.let(f"{instruction} {source} {', '.join(args)}")
        if code in INTRINSICS or (code == "abs" and given == REAL):
            name = f"llvm.{'fabs' if code == 'abs' else code}.{suffix(REAL, width)}"
            return self.call(result, name, *((source, arg) for arg in args))
        match code:
            case "select":
                return self.let(f"select {type_text(BOOL, width)} {args[0]}, {result} {args[1]}, {result} {args[2]}")
            case "not":
                return self.let(f"xor {source} {args[0]}, {literal(1, BOOL, width)}")
            case "abs":
                return self.call(result, f"llvm.abs.{suffix(INT, width)}", (source, args[0]), ("i1", "false"))
            case "to_int" if given == REAL:
                return self.call(
                    result, f"llvm.fptosi.sat.{suffix(INT, width)}.{suffix(REAL, width)}", (source, args[0])
                )
            case "to_int" | "to_real" | "bits" | "from_bits":
                cast = {"to_int": "zext", "to_real": "sitofp"}.get(code, "bitcast")
                return self.let(f"{cast} {source} {args[0]} to {result}")
            case "quotient" | "remainder":
                return self._divide_ints(code, args[0], args[1], width)
        assert code == "frozen", code
        return args[0]

    def _divide_ints(self, code: str, dividend: str, divisor: str, width: int) -> str:
        """The processor traps on a divisor of 0, and on -1 with the least int, so those two become a product."""
        ints, truth = type_text(INT, width), type_text(BOOL, width)
        shifted = self.let(f"add {ints} {divisor}, {literal(1, INT, width)}")
        unsafe = self.let(f"icmp ult {ints} {shifted}, {literal(2, INT, width)}")
        safe = self.let(f"select {truth} {unsafe}, {ints} {literal(1, INT, width)}, {ints} {divisor}")
        if code == "remainder":
            return self.let(f"srem {ints} {dividend}, {safe}")
        quotient, product = self.let(f"sdiv {ints} {dividend}, {safe}"), self.let(f"mul {ints} {dividend}, {divisor}")
        return self.let(f"select {truth} {unsafe}, {ints} {product}, {ints} {quotient}")
