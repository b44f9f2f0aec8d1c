import gc

from jaxlogreg.cli.main import main


def run() -> int:
    """The command as a process of its own.

    Python's collector would spend a quarter of a short run on the objects that imports make.
    """
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
