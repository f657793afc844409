"""The `posterity` command: finds the subcommand, runs it, and turns a fault into a message and a status."""

import errno
import gc
import io
import os
import sys
import warnings
from importlib import import_module

import posterity
from posterity.api.invocation import COMMAND
from posterity.cli.parsing import HELP, invoke
from posterity.cli.progress import clear_progress
from posterity.errors import Error, PosterityWarning, UsageError, WriteError

# Each is the function `command` of the module with its name, which is imported only when it is run.
COMMANDS = {
    "fit": "Sample or solve a model, and print the summary",
    "evidence": "The log marginal likelihood, with its error",
    "compare": "Bayes factors and posterior model probabilities",
    "check": "Predictive checks, prior sensitivity, leave-one-out, simulation",
    "calibrate": "A calibration line and its unknown samples, with no model file",
    "optimize": "Maximum likelihood, posterior mode and Laplace approximation",
    "predict": "Predictions for new rows",
    "summary": "The summary of a saved fit, CmdStan CSV or CODA",
    "plot": "A picture of a fit: prior, likelihood and posterior, traces, bands and more",
    "report": "One HTML page about a saved fit",
    "graph": "Draw the model's graph",
    "density": "The log density and its gradient at one point",
    "example": "List the built-in examples, or copy one here",
}

USER_FAULT, INTERRUPTED, BROKEN_PIPE = 2, 130, 141

# Chains are the unit of parallel work, and BLAS's own threads would make results depend on the machine.
BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")


# Imports and compiling make many objects and little garbage.
OBJECTS_PER_COLLECTION = 200_000


def main() -> None:
    os.environ.update(dict.fromkeys(BLAS_THREADS, "1"))
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed by the caller.
            setattr(sys, name, io.TextIOWrapper(io.BytesIO()))
        getattr(sys, name).reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()  # Spares the collections at exit.
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Carry out one command line and return its exit status."""
    running = COMMAND.set(("posterity", *arguments))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PosterityWarning)  # A command prints them with its result.
            _dispatch(arguments)
        sys.stdout.flush()
        return 0
    except Error as error:
        print(error, file=sys.stderr)
        return USER_FAULT
    except MemoryError:
        print("error: this job needs more memory than the machine has", file=sys.stderr)
        return USER_FAULT
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python would try again at exit.
        if error.errno == errno.EPIPE:
            return BROKEN_PIPE
        print(WriteError("cannot write the output", cause=error.strerror), file=sys.stderr)
        return USER_FAULT
    finally:
        COMMAND.reset(running)


def _dispatch(arguments: list[str]) -> None:
    name = arguments[0] if arguments else "--help"
    if name in COMMANDS:
        try:
            invoke(name, import_module(f"posterity.cli.{name}").command, arguments[1:])
        finally:
            clear_progress()
    elif name == "help" and arguments[1:]:
        _dispatch([arguments[1], "--help"])
    elif name in (*HELP, "help"):
        print(_overview())
    elif name == "--version":
        print(f"posterity {posterity.__version__}")
    else:
        fix = f"posterity fit {name}" if os.path.isfile(name) else f"use one of {', '.join(COMMANDS)}"
        raise UsageError(f"there is no command called {name!r}", fix=fix)


def _overview() -> str:
    commands = "\n".join(f"  {name:<10} {purpose}" for name, purpose in COMMANDS.items())
    return (
        f"Usage: posterity COMMAND [ARGUMENTS]\n\n{posterity.__doc__}\n\nCommands:\n{commands}\n\n"
        "`posterity COMMAND --help` lists a command's options. `posterity example` is a good place to start."
    )
