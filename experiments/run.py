"""Run a study: `python experiments/run.py [PRESET] [options]`, the same as `domi study`."""

import sys

from domi_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["study", *sys.argv[1:]]))
