"""``python -m chordnet``."""

import sys

from chordnet.cli import main

if __name__ == "__main__":
    sys.exit(main())
