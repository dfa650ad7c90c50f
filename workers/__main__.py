"""The supervisor's worker: `python -m perdure.workers`."""

import sys

from perdure.core.errors import PerdureError
from perdure.core.home import Home
from perdure.workers.process import run

# `perdure down` should be quick, and nothing is lost by cutting an activity short.
DRAIN_SECONDS = 2

if __name__ == "__main__":
    try:
        run(Home.find(), DRAIN_SECONDS)
    except PerdureError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
