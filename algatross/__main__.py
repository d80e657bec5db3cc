import sys
from pathlib import Path

if __name__ == "__main__":
    # As the console script does, look in the working directory only for modules that are named.
    if sys.path[0] == str(Path.cwd()) and Path.cwd() != Path(__file__).parents[1]:
        del sys.path[0]

    from algatross.cli import main

    main()
