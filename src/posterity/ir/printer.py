"""A program, or any part of one, as text for people."""

from posterity.ir import nodes as ir

OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "int_divide": "%/%", "modulo": "%", "pow": "^",
    "matmul": "@", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==",
    "not_equal": "!=",
}  # fmt: skip
INDENT = "  "


def _listed(items: tuple) -> str:
    return ", ".join("" if item is None else f'"{item}"' if isinstance(item, str) else show(item) for item in items)


def _braced(body: tuple) -> str:
    lines = (INDENT + line for node in body for line in show(node).splitlines())
    return "\n".join(["{", *lines, "}"])


def _operand(node: ir.Node) -> str:
    compound = isinstance(node, ir.Conditional) or (isinstance(node, ir.Call) and node.function in OPERATORS)
    return f"({show(node)})" if compound else show(node)


def _type(type: ir.Type) -> str:
    return type.element + (f"[{',' * (type.rank - 1)}]" if type.rank else "")


def _typed(names: tuple[ir.Name, ...]) -> str:
    return ", ".join(f"{_type(name.type)} {name.name}" for name in names)


def _expression(node: ir.Node) -> str | None:
    match node:
        case ir.Literal():
            return repr(node.value)
        case ir.Name():
            return node.name
        case ir.Slice():
            return f"{_listed((node.low,))}:{_listed((node.high,))}"
        case ir.Index():
            return f"{_operand(node.base)}[{_listed(node.indices)}]"
        case ir.Call(function, (left, right)) if function in OPERATORS:
            return f"{_operand(left)} {OPERATORS[function]} {_operand(right)}"
        case ir.Call() | ir.Apply():
            return f"{node.function}({_listed(node.arguments)})"
        case ir.Closure():
            return f"({_typed(node.parameters)}) -> {show(node.body)}"
        case ir.Conditional():
            return f"{_operand(node.condition)} ? {_operand(node.if_true)} : {_operand(node.if_false)}"
        case ir.Tabulate():
            return f"[{show(node.body)} for {node.counter} in 1:{_operand(node.count)}]"
        case ir.Scoped():
            return _braced((*node.body, node.result))
        case ir.Law():
            truncation = f" T[{_listed((node.lower, node.upper))}]" if node.lower or node.upper else ""
            return f"{getattr(node.family, 'name', node.family)}({_listed(node.arguments)}){truncation}"
        case ir.Density():
            return f"{node.kind}({show(node.value)} ~ {show(node.law)})"
        case ir.Draw():
            return f"draw({show(node.law)})"
        case ir.CurrentTarget():
            return "target()"
    return None


def _statement(node: ir.Node) -> str | None:
    match node:
        case ir.Declare():
            return show(node.variable) + (f" = {show(node.value)}" if node.value else "")
        case ir.Unpack():
            return f"{_typed(node.names)} = {show(node.value)}"
        case ir.Assign():
            return f"{show(node.place)} = {show(node.value)}"
        case ir.Unknown():
            constraint = f" in {show(node.constraint)}" if node.constraint else ""
            return f"{'held ' * node.held}unknown {show(node.place)}{constraint}"
        case ir.Factor():
            return f"{show(node.value)} ~ {show(node.law)}"
        case ir.Term():
            return f"{'jacobian' if node.jacobian else 'target'} += {show(node.value)}"
        case ir.For():
            return f"for {node.counter} in {_operand(node.low)}:{_operand(node.high)} {_braced(node.body)}"
        case ir.While():
            return f"while {show(node.condition)} {_braced(node.body)}"
        case ir.If():
            otherwise = f" else {_braced(node.otherwise)}" if node.otherwise else ""
            return f"if {show(node.condition)} {_braced(node.then)}{otherwise}"
        case ir.Block():
            return _braced(node.body)
        case ir.Break() | ir.Continue():
            return type(node).__name__.lower()
        case ir.Return():
            return f"return {_listed(node.values)}".rstrip()
        case ir.Evaluate():
            return show(node.call)
        case ir.Print():
            return f"print({_listed(node.parts)})"
        case ir.Reject():
            return f"{'fatal_error' if node.fatal else 'reject'}({_listed(node.parts)})"
    return None


def show(node: ir.Node) -> str:
    match node:
        case ir.Constraint():
            return node.kind + (f"({_listed(node.arguments)})" if node.arguments else "")
        case ir.Variable():
            shape = f"[{_listed(node.shape)}]" if node.shape else ""
            return f"{node.type.element}{shape} {node.name}" + (
                f" in {show(node.constraint)}" if node.constraint else ""
            )
        case ir.Function():
            results = ", ".join(map(_type, node.results)) or "void"
            return f"{results} {node.name}({_typed(node.parameters)}) {_braced(node.body)}"
        case ir.Program():
            sections = ("functions", "data", "setup", "definitions", "model", "generated")
            return "\n".join(f"{name} {_braced(body)}" for name in sections if (body := getattr(node, name)))
    text = _expression(node) or _statement(node)
    assert text is not None, node
    return text
