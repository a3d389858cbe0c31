import gc


def start() -> int:
    gc.disable()  # collecting takes a quarter of the imports' time, and finds next to nothing
    from kernreg.cli.main import main

    gc.freeze()
    gc.enable()
    return main()


if __name__ == "__main__":
    raise SystemExit(start())
