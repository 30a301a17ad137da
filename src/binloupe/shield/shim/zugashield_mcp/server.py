"""What ZugaShield's plugin runs."""

from binloupe.shield.server import serve

if __name__ == "__main__":
    serve()
