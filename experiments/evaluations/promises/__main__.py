"""How often each promise holds in each situation, and how useful the answer is.

    python -m experiments.evaluations.promises OUT_DIR [--seeds N] [--only WORD] [--development]

Finished trials are kept in OUT_DIR, so several processes can share the work. It exits with 1 if
a promise held less often than it should, by more than the simulation's noise.
"""

import argparse
import sys

import pandas as pd

from domi_jax.core.progress import without_notices

from ..cases import FIRST_DEVELOPMENT_SEED, kept
from .summary import broken_promises, summarised, tables
from .trials import KINDS, SITUATIONS, trial

MODELS_PER_CAMPAIGN = 3  # a model's trial is that much cheaper


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--seeds", type=int, default=24, help="of each kind of campaign")
    parser.add_argument("--only", default="", help="situations with this in their name")
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--development", action="store_true", help="other seeds, for tuning")
    options = parser.parse_args()
    first, lines = FIRST_DEVELOPMENT_SEED if options.development else 0, []
    for turn in range(options.seeds * MODELS_PER_CAMPAIGN):
        kinds = [kind for kind in options.kinds if kind == "model" or turn < options.seeds]
        for name in (name for name in SITUATIONS if options.only in name):
            for kind in kinds:
                case = name, kind, first + turn
                lines += kept(options.out, "-".join(map(str, case)), lambda case=case: trial(*case))
    summary = summarised(pd.DataFrame(lines))
    print(tables(summary))
    broken = broken_promises(summary)
    print("Broken:", broken.to_string() if len(broken) else "none", sep="\n")
    sys.exit(int(len(broken) > 0))


with without_notices():
    main()
