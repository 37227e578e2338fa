"""`python -m hfdoctor`, which is also how torchrun and accelerate launch it."""

import sys

from hfdoctor_nb.cli import main

if __name__ == "__main__":
    sys.exit(main())
