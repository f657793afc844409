"""A kernel as text, for people."""

from posterity.ir.kernel.code import Block, Value


def show_kernel(root: Block) -> str:
    names: dict[Value, str] = {}
    lines: list[str] = []

    def name(value: Value) -> str:
        return repr(value.detail) if value.code == "constant" else names.setdefault(value, f"%{len(names)}")

    def show(block: Block, indent: str) -> None:
        for op in block.ops:
            words = [f"{name(op)}: {op.type} =" if op.type else "", op.code]
            words += [f"{name(op.blocks[0].counter)} below"] if op.code == "for" else []
            words += ["" if op.detail is None else f"[{op.detail}]", ", ".join(map(name, op.args))]
            lines.append(indent + " ".join(filter(None, words)))
            for position, inner in enumerate(op.blocks):
                lines.extend([f"{indent}reverse"] if position else [])
                show(inner, indent + "  ")

    show(root, "")
    return "\n".join(lines)
