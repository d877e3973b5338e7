"""Debian 13, with its compiler, runsc, QEMU, virtiofsd and Docker, and little else. Tests run in
it either on the host's kernel, or in an emulated guest whose processor can run KVM."""

from support import debian, guests, host

GUEST = host.ROOT / "tests/backends/guest"
PACKAGES = [
    *("gcc", "libc6-dev", "meson", "ninja-build", "pkgconf", "libevent-dev", "libjansson-dev"),
    *("libmd-dev", "libseccomp-dev", "libllhttp-dev", "libssl-dev", "libarchive-dev", "zlib1g-dev"),
    *("libcmocka-dev", "python3", "python3-pytest", "python3-pytest-timeout", "python3-psutil"),
    *("ca-certificates", "curl", "git", "iproute2", "openssl", "passwd", "procps", "apt"),
    *("runsc", "qemu-system-x86", "virtiofsd", "linux-image-cloud-amd64", "xz-utils", "zstd"),
    *("systemd", "udev", "kmod", "dbus", "dbus-user-session", "libpam-systemd", "e2fsprogs"),
    *("docker.io", "docker-cli", "rootlesskit", "slirp4netns", "uidmap", "podman", "crun"),
]


def system():
    guests.need_root()
    return debian.current_system(PACKAGES, GUEST / "customize.sh")


def run_in_root(script, work):
    """On the host's kernel, with the project in /opt. What it writes there is kept in `work`."""
    command = ["unshare", "--mount", "--net", "sh", GUEST / "enter.sh"]
    return debian.run(*command, system() / "root", host.ROOT, work, script)


def machine():
    """QEMU emulates AMD's virtualisation, so the guest has a KVM whatever the host has."""
    return guests.Machine(
        ["qemu-system-x86_64", "-cpu", "EPYC,+svm,+npt", "-m", "5G"],
        next(system().glob("root/boot/vmlinuz-*")),
        "console=ttyS0 init=/lib/systemd/systemd systemd.unit=tests.service systemd.show_status=0",
    )


def run_in_guest(script, work, programs=()):
    """What the guest printed. The script must succeed, and has `programs` on its PATH."""
    more = {f"bin/{program.name}": program for program in programs}
    script = f"cp bin/* /usr/local/bin\n{script}" if programs else script
    return machine().run(system() / "disk", script, work, more=more)
