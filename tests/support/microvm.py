"""What tests of the microvm backend need: a kernel that any user can read, and a shared cache."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from support import debian

# Where KVM is known to work, this names the monitor to test. Elsewhere QEMU may emulate.
MONITOR = os.environ.get("HUTCH_TEST_VM_MONITOR")
CHOICE = f"--vm-monitor={MONITOR}" if MONITOR else "--allow-emulation"
FLAGS = ("--backend", "microvm", CHOICE, "--timeout", "120")
POLICY = {
    "backend": "microvm",
    "timeout_s": 120,
    **({"vm_monitor": MONITOR} if MONITOR else {"allow_emulation": True}),
}


@contextlib.contextmanager
def shared_env():
    """Yields a function from a uid to the environment in which that user's hutch runs microVMs."""
    with tempfile.TemporaryDirectory(prefix="hutch-vm-") as name:
        top = Path(name)
        top.chmod(0o755)
        kernel = debian.kernel()
        shutil.copytree(kernel.parents[1], top / "package", symlinks=True)

        def env_for(uid):
            cache = top / f"cache-{uid}"
            cache.mkdir(0o700, exist_ok=True)
            os.chown(cache, uid, -1)
            return {
                "HUTCH_VM_KERNEL": str(top / "package/boot" / kernel.name),
                "HUTCH_CACHE_DIR": str(cache),
                "HUTCH_VM_TRIAL_S": os.environ.get("HUTCH_VM_TRIAL_S", ""),
            }

        yield env_for
