from kernreg.cli.main import main as start

if __name__ == "__main__":
    raise SystemExit(start())
