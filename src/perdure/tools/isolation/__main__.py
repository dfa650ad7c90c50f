"""A worker's child process: `python -m perdure.tools.isolation CHANNEL LIFELINE`."""

import sys

from perdure.tools.isolation.child import main

if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
