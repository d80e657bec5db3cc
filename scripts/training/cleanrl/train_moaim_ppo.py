"""Trains from a YAML file: the same as `algatross train CONFIG [--set KEY=VALUE]...`."""

import sys

from algatross.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
