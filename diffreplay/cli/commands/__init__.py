"""The subcommands. To add one, write a module like these, and name it in `COMMANDS`.

Each module has `register`, which adds its parser, and `perform`, which does the work. All modules are imported
whenever the program starts, so each imports the rest of the library only within `perform`. That lets `init` and `run`
start without torch, and `--help` answer at once.
"""

from diffreplay.cli.commands import (
    check,
    classify,
    compare,
    export,
    forget,
    info,
    init,
    learn,
    rename,
    run,
    sample,
    scrub,
)

# The help lists them in this order.
COMMANDS = (learn, classify, info, forget, rename, check, init, run, sample, export, compare, scrub)
