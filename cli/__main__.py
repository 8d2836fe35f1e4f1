"""Where the process starts, as `askwise` or `python -m askwise.cli`."""

from askwise.service.process import interruptible, outlive_the_terminal


def run() -> None:
    with interruptible():
        outlive_the_terminal()
        from askwise.cli.main import main  # late, as a signal may come while it loads

        main()


if __name__ == "__main__":
    run()
