"""How many of stanc3's test programs the Stan front end accepts and refuses.

    python benchmarks/stan_corpus.py STANC3/test/integration [--largest BYTES] [--list]

The folder holds `good` and `bad`. Good programs that use a feature which is refused by name as not implemented are
counted apart, and so are the bad ones in `removed_features`, whose only fault is old syntax.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

from posterity.errors import ModelError
from posterity.files.text import read_source
from posterity.languages import stan


def outcome(path: Path) -> tuple[str, str]:
    try:
        stan.read(read_source(path))
    except ModelError as error:
        kind = "not implemented" if (error.cause or "").endswith("is not implemented") else "refused"
        if not (error.span and (error.cause or error.fix)):
            kind = "refused with no place or cause"
        return kind, f"{error.span and error.span.line}: {error.message}: {error.cause}"
    except Exception as error:
        return "traceback", repr(error)
    return "accepted", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--largest", type=int, help="skip programs of more bytes than this")
    parser.add_argument("--list", action="store_true", help="name each program that goes the other way")
    options = parser.parse_args()
    for group, wanted in (("good", "accepted"), ("bad", "refused")):
        counts, started = Counter(), time.process_time()
        for path in sorted((options.folder / group).rglob("*.stan")):
            if options.largest and path.stat().st_size > options.largest:
                continue
            kind, detail = outcome(path)
            if kind == "accepted" and "removed_features" in path.parts:
                kind = "old syntax"
            elif kind == "not implemented" and group == "bad":
                kind = "refused"
            counts[kind] += 1
            if options.list and kind not in (wanted, "old syntax", "not implemented"):
                print(f"  {path.relative_to(options.folder)}: {kind} {detail}")
        judged = counts.total() - counts["old syntax"] - counts["not implemented"]
        share = f"{counts[wanted]} of {judged} {wanted} ({counts[wanted] / judged:.1%})"
        print(f"{group}: {share} in {time.process_time() - started:.0f} CPU-seconds; {dict(counts)}")


if __name__ == "__main__":
    main()
