"""A writable root: its start, and work in it."""

import contextlib
import os
import shutil
import subprocess
import tarfile
from collections.abc import Callable

from bench.harness import HUTCH, ROOT, Options, command, from_tests, interleave, print_timings

# Lists the files of these packages, and of all that they need.
TOOLCHAIN = """apt-cache depends --recurse --important --installed \\
    gcc libjansson-dev libmd-dev libc6-dev tar dash coreutils |
    grep '^[a-z]' | xargs dpkg-query -L 2>&1 | grep ^/"""
COMPILE = "tar xf source.tar; cd src; gcc -w -D_GNU_SOURCE -I. -c base/*.c; cd ..; rm -r src"


def import_images(options: Options, program: list[str], env: dict[str, str]) -> None:
    """`large` is `small` with many more files."""
    images, small = from_tests("images"), from_tests("builds").base_archive()
    for name, count in {"small": 0, "large": options.count(20_000)}.items():
        archive = options.scratch / f"{name}.tar"
        if not archive.exists():
            archive.write_bytes(small)
            with tarfile.open(archive, "a") as more:
                for number in range(count):
                    entry, _ = images.file(f"usr/share/{number % 100}/{number}", b"")
                    more.addfile(entry)
        subprocess.run(
            [*program, "import", archive, name], env=env, check=True, capture_output=True
        )


def starts(options: Options) -> None:
    import_images(options, [HUTCH, "image"], options.env)
    ways = {
        "read-only": [],
        "in memory": ["--writable-root"],
        "on disk": ["--writable-root", "--storage=disk"],
    }
    works: dict[str, Callable[[], None]] = {
        f"{name}, {way}": command(
            [HUTCH, "exec", f"--image={name}", *flags, "--", "sh", "-c", ":"], options.env
        )
        for name in ("small", "large")
        for way, flags in ways.items()
    }
    with contextlib.ExitStack() as stack:
        if os.geteuid() == 0 and shutil.which("podman"):
            env = {**options.env, **stack.enter_context(from_tests("containers").podman())}
            # The tests' own driver copies the image, which would flatter hutch.
            env["STORAGE_DRIVER"] = "overlay"
            podman = [shutil.which("podman", path=env["PATH"]) or "podman"]
            import_images(options, podman, env)
            flags = ["--rm", "--network=none", "--ulimit=nofile=1024", "--ulimit=nproc=4096"]
            for name in ("small", "large"):
                works[f"{name}, Podman"] = command(
                    [*podman, "run", *flags, name, "sh", "-c", ":"], env
                )
        else:
            print("Podman is left out: it needs root, and `./dev test-slow` to install it")
        timings = interleave(works, options.count(20, smoke=1), pause_s=0.05)
    print_timings("A start", timings)
    for name in ("small", "large"):
        for way, peer, most in (("in memory", "read-only", 2), ("on disk", "Podman", 0.25)):
            if f"{name}, {peer}" in timings:
                ratio = timings[f"{name}, {way}"].median / timings[f"{name}, {peer}"].median
                options.target(f"{name} image, {way} / {peer}", ratio, at_most=most)


def compiling(options: Options) -> None:
    """Inside, a copy of the host's compiler and the tree are both in the writable root."""
    skeleton, source = options.scratch / "skeleton", options.scratch / "source.tar"
    for name in ("etc", "workspace"):
        (skeleton / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (skeleton / name).symlink_to(f"usr/{name}")
    with tarfile.open(source, "w") as archive:
        archive.add(ROOT / "src", "src")
    needed = subprocess.check_output(["sh", "-c", TOOLCHAIN], text=True).splitlines()
    image = options.scratch / "toolchain.tar"
    with tarfile.open(image, "w") as archive:
        archive.add(skeleton, ".")
        for path in sorted({"/usr" + each.removeprefix("/usr") for each in needed}):
            if os.path.lexists(path) and not os.path.isdir(path):
                archive.add(path)
    subprocess.run(
        [HUTCH, "image", "import", image, "base"], env=options.env, check=True, capture_output=True
    )
    script = COMPILE.replace("*.c", "path.c") if options.smoke else COMPILE
    inside = [HUTCH, "exec", "--preset=machine", f"--file={source}", "--", "sh", "-ec", script]
    outside = ["sh", "-ec", f'cd "$HOME"; {script}']
    works = {"outside": command(outside, options.env), "hutch": command(inside, options.env)}
    timings = interleave(works, options.count(9, smoke=1))
    print_timings("Unpacking and compiling", timings)
    ratio = timings["hutch"].median / timings["outside"].median
    options.target("unpack and compile, hutch / outside", ratio, at_most=1.15)


def run(options: Options) -> None:
    starts(options)
    if shutil.which("dpkg-query"):
        compiling(options)
    else:
        print("Compiling is left out: its image is made of the host's Debian packages")
