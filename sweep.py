"""`python sweep.py model=pnn,mdn seed=0,1,2`: the same program as `flowuq sweep`."""

import sys

from flowuq.commands.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
