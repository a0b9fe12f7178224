"""`python -m bandfusion` is the command `bandfusion`."""

import sys

from .cli.main import main

if __name__ == "__main__":
    sys.exit(main())
