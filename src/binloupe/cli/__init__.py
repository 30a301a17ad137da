"""The command line."""

import gc
import sys


def main() -> None:
    # Imports make no garbage worth finding, and what is frozen is not visited again, even at the exit.
    gc.disable()
    from binloupe.cli.head_start import give_head_start

    give_head_start(sys.argv[1:])
    from binloupe.cli.app import run

    gc.freeze()
    gc.enable()
    run()
