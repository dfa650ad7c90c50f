"""The supervisor's worker: `python -m perdure.workers`."""

import gc
import sys

from perdure.core.errors import PerdureError
from perdure.core.home import Home

# `perdure down` should be quick, and nothing is lost by cutting an activity short.
DRAIN_SECONDS = 2
_OBJECTS_A_COLLECTION = 10_000  # most of what a step makes is gone before its end


def main() -> None:
    # A dead worker's turns wait for these imports, which make no garbage to collect.
    gc.disable()
    from perdure.workers.process import run

    gc.freeze()
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    gc.enable()
    try:
        run(Home.find(), DRAIN_SECONDS)
    except PerdureError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
