"""A build whose every step is cached, beside Podman's."""

import os
import shutil
import subprocess

from bench.harness import HUTCH, Options, command, from_tests, interleave, print_timings

DOCKERFILE = """FROM tiny AS compile
WORKDIR /src
COPY src .
RUN cat */* > /tool
FROM tiny
ENV MODE=production
RUN mkdir /data && chown app /data
WORKDIR /app
COPY --from=compile /tool .
COPY --chown=app src src
USER app
CMD ["./tool"]
"""


def run(options: Options) -> None:
    if os.geteuid() != 0 or not shutil.which("podman"):
        print("Left out: it needs root, and the Podman that `./dev test-slow` installs")
        return
    context, base = options.scratch / "context", options.scratch / "base.tar"
    for number in range(options.count(500)):
        path = context / f"src/{number % 20}/{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(4096))
    (context / "Dockerfile").write_text(DOCKERFILE)
    base.write_bytes(from_tests("builds").base_archive())
    operands = ["-t", "built", str(context)]
    with from_tests("containers").podman() as found:
        env = {**options.env, **found}
        # The tests' own driver copies each layer, which would flatter hutch.
        podman = ["podman", "--storage-driver=overlay"]
        quiet = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh"]
        for argv in ([HUTCH, "image", "import"], [*podman, "import"]):
            subprocess.run([*argv, base, "tiny"], env=env, check=True, capture_output=True)
        flags = ["--layers", "--isolation=chroot", "--pull=never"]
        works = {
            "hutch": command([*quiet, HUTCH, "image", "build", *operands], env),
            "Podman": command([*quiet, *podman, "build", *flags, *operands], env),
        }
        timings = interleave(works, options.count(10, smoke=1))
    print_timings("A cached build", timings)
    ratio = timings["hutch"].median / timings["Podman"].median
    options.target("cached build, hutch / Podman", ratio, at_most=0.2)
