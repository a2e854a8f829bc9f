"""`python train.py dataset=shallow_water model=mdn`: the same program as `flowuq train`."""

import sys

from flowuq.commands.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
