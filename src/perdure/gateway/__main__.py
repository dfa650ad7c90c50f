"""What the supervisor runs: `python -m perdure.gateway`."""

from perdure.core.home import Home
from perdure.gateway.process import run

if __name__ == "__main__":
    run(Home.find(), supervised=True)
