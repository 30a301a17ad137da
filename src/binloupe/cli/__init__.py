"""The command line."""

import gc
import signal
import sys


def main() -> None:
    # There is nothing to tidy up yet, and an exception in the middle of an import ends in a traceback.
    on_interrupt = signal.getsignal(signal.SIGINT)
    if on_interrupt is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Imports make no garbage worth finding, and what is frozen is not visited again, even at the exit.
    gc.disable()
    from binloupe.cli.early_worker import give_head_start

    give_head_start(sys.argv[1:])
    from binloupe.cli.app import run

    gc.freeze()
    gc.enable()
    try:
        signal.signal(signal.SIGINT, on_interrupt)
        run()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
