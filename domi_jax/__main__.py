import sys

from domi_jax.cli.main import main

sys.exit(main())
