"""Takes the flags of the Who&When authors' inference.py."""

from whowhen.cli.app import main

if __name__ == "__main__":
    main("paper-inference")
