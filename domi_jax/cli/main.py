"""The entry point. A command's module, and with it JAX, is imported only once it is to run."""

import os
import sys
from collections.abc import Sequence

from domi_jax.cli.display import display
from domi_jax.cli.parser import parse
from domi_jax.core.errors import DomiError, naming_options_by_flags


def main(arguments: Sequence[str] | None = None) -> int:
    """Results go to standard output, progress to standard error. A user's mistake returns 2."""
    try:
        command, options = parse(arguments)
        with display() as progress, naming_options_by_flags(options.flags):
            text = command.run(options, progress)
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding), flush=True)
    except DomiError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from what was saved.", file=sys.stderr)
        return 130
    return 0
