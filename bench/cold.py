"""A cold `hutch exec -- true`, with every layer and the audit log on, beside bubblewrap."""

from bench.harness import HUTCH, Options, command, interleave, print_timings

BUBBLEWRAP = [
    "bwrap",
    "--unshare-all",
    "--die-with-parent",
    "--ro-bind",
    "/usr",
    "/usr",
    "--symlink",
    "usr/bin",
    "/bin",
    "--symlink",
    "usr/lib",
    "/lib",
    "--symlink",
    "usr/lib64",
    "/lib64",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
    "--tmpfs",
    "/tmp",
]


def run(options: Options) -> None:
    commands = {
        "bare": ["true"],
        "bubblewrap": [*BUBBLEWRAP, "true"],
        "hutch": [HUTCH, "exec", "--", "true"],
    }
    works = {name: command(argv, options.env) for name, argv in commands.items()}
    timings = interleave(works, options.count(500), pause_s=0.01)
    print_timings("`true`", timings)
    ratio = timings["hutch"].median / timings["bubblewrap"].median
    options.target("cold start, hutch / bubblewrap", ratio, at_most=0.9)
