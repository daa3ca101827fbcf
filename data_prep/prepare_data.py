"""`whowhen prepare` as a script."""

from whowhen.cli.app import main

if __name__ == "__main__":
    main("prepare")
