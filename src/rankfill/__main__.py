"""Run the command line as `python -m rankfill`."""

from rankfill._cli import main

if __name__ == "__main__":
    main()
