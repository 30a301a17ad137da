"""The command line."""


def main() -> None:
    from binloupe.cli.app import run

    run()
