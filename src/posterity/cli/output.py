"""Printing a result: itself or its JSON on standard output, and its warnings on standard error."""

import json
import sys
from typing import TYPE_CHECKING

from posterity.cli.progress import clear_progress

if TYPE_CHECKING:
    from posterity.api.result import Result


def show(result: "Result", as_json: bool = False, all_rows: bool = False) -> None:
    from posterity.api.result import plain

    clear_progress()
    if as_json:
        print(json.dumps(plain(result.to_json())))
    else:
        print("\n\n".join(map(str, result.all_blocks() if all_rows else result.blocks())))
    sys.stdout.flush()
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if getattr(result, "interrupted", False):
        raise KeyboardInterrupt
