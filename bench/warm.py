"""`hutch run` from a saved Python, with no server, beside Python with no sandbox at all."""

from bench.harness import HUTCH, PYTHON, Options, command, interleave, print_timings
from bench.pools import PANDAS_JOB


def run(options: Options) -> None:
    cases = [
        ("print(1)", "print(1)", "--warm", 200, 0.75),
        ("a small pandas job", PANDAS_JOB, "--preload=pandas", 20, 0.07),
    ]
    for title, code, flag, rounds, most in cases:
        commands = {
            "bare": [PYTHON, "-c", code],
            "cold": [HUTCH, "run", "-c", code],
            flag: [HUTCH, "run", flag, "-c", code],
        }
        works = {name: command(argv, options.env) for name, argv in commands.items()}
        timings = interleave(works, options.count(rounds, smoke=1), pause_s=0.01)
        print_timings(title, timings)
        ratio = timings[flag].median / timings["bare"].median
        options.target(f"{title}, {flag} / bare", ratio, at_most=most)
