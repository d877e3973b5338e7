"""A cross build for arm64, and an emulated guest of the host's Debian release to run it in."""

import os
import shutil

from support import debian, guests, host

GUEST = host.ROOT / "tests/arm64/guest"
TRIPLET = "aarch64-linux-gnu"
# What the build links with, and the guest's kernel.
SYSROOT_PACKAGES = [
    *("libc6-dev", "libevent-dev", "libjansson-dev", "libmd-dev", "libseccomp-dev", "libssl-dev"),
    *("libarchive-dev", "zlib1g-dev", "libcmocka-dev", "linux-image-cloud-arm64"),
]
PACKAGES = [
    *("libevent-core-2.1-7", "libevent-openssl-2.1-7", "libjansson4", "libseccomp2", "libcmocka0"),
    *("libarchive13", "python3", "python3-pytest", "python3-pytest-timeout", "python3-psutil"),
    *("ca-certificates", "curl", "git", "iproute2", "kmod", "netbase", "openssl", "procps"),
    "mount",
]
CROSS_FILE = """
[binaries]
c = '{triplet}-gcc'
ar = '{triplet}-ar'
strip = '{triplet}-strip'
pkgconfig = 'pkg-config'
# The build runs the programs that compile its seccomp filters.
exe_wrapper = ['{emulator}', '-L', '{root}']

[built-in options]
c_args = ['--sysroot={root}']
c_link_args = ['--sysroot={root}']

[properties]
sys_root = '{root}'
pkg_config_libdir = '{root}/usr/lib/{triplet}/pkgconfig'

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


def emulator():
    """It runs single programs for arm64. Installed, it would register itself with the kernel."""
    folder = debian.cached("qemu-user-static", lambda to: debian.unpack(["qemu-user-static"], to))
    return folder / "usr/bin/qemu-aarch64-static"


def sysroot():
    def unpack(root):
        debian.run(
            *("mmdebstrap", "--variant=extract", "--architectures=arm64"),
            *("--include=" + ",".join(SYSROOT_PACKAGES), debian.release(), root, debian.MIRROR),
        )
        for link in root.glob(f"usr/lib/{TRIPLET}/*.so"):
            if link.is_symlink() and link.readlink().is_absolute():
                target = os.path.relpath(f"{root}{link.readlink()}", link.parent)
                link.unlink()
                link.symlink_to(target)

    key = debian.key_of(SYSROOT_PACKAGES)
    return debian.cached(f"arm64-sysroot-{debian.release()}-{key}", unpack)


def build(folder):
    folder.mkdir(exist_ok=True)
    cross_file = folder / "cross.ini"
    cross_file.write_text(CROSS_FILE.format(triplet=TRIPLET, root=sysroot(), emulator=emulator()))
    debian.run("meson", "setup", f"--cross-file={cross_file}", "-Dtests=true", folder, host.ROOT)
    debian.run("ninja", "-C", folder)
    return folder


def machine():
    return guests.Machine(
        ["qemu-system-aarch64", "-M", "virt", "-cpu", "neoverse-n1", "-smp", "2", "-m", "4G"],
        next(sysroot().glob("boot/vmlinuz-*")),
        "console=ttyAMA0 init=/init",
    )


def system_disk():
    def install(folder):
        root = folder / "root"
        mmdebstrap = ["sh", GUEST / "emulating.sh", emulator(), "mmdebstrap", "--mode=root"]
        mmdebstrap += ["--architectures=arm64", "--skip=check/qemu"]
        debian.bootstrap(debian.release(), PACKAGES, GUEST / "customize.sh", root, mmdebstrap)
        shutil.copytree(sysroot() / "lib/modules", root / "usr/lib/modules", symlinks=True)
        debian.run("/sbin/depmod", "--basedir", root, *os.listdir(root / "usr/lib/modules"))
        debian.run("/sbin/mkfs.ext4", "-q", "-d", root, folder / "disk", "12G")
        shutil.rmtree(root)

    key = debian.key_of(PACKAGES, GUEST / "customize.sh")
    return debian.cached(f"arm64-system-{debian.release()}-{key}", install) / "disk"
