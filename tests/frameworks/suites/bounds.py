"""Goes past the bounds on output and files, in the provider that the argument names."""

import asyncio
import sys
from pathlib import Path

from hutch._providers import sandboxes

sandboxes.OUTPUT_BYTES = sandboxes.OUTPUT_BYTES_MAX = 4096
FITS, TOO_MUCH = "head -c 4096 /dev/zero", "head -c 5000 /dev/zero"


async def failure(call):
    try:
        await call
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "none"


async def deepagents():
    from hutch.deepagents import HutchSandbox

    with HutchSandbox() as box:
        assert not box.execute(f"{FITS} | tee /tmp/fits").truncated
        assert box.execute(f"{TOO_MUCH} | tee /tmp/large").truncated
        fits, large = box.download_files(["/tmp/fits", "/tmp/large"])
        assert len(fits.content) == 4096 and "larger than 4096 bytes" in large.error


async def pydantic_ai():
    from hutch.pydantic_ai import HutchBackend

    box = HutchBackend()
    assert len((await box.run(FITS, shell=True)).stdout) == 4096
    assert "more than 4096 bytes" in await failure(box.run(TOO_MUCH, shell=True))


async def inspect():
    from hutch.inspect_ai import HutchSandboxEnvironment

    box = (await HutchSandboxEnvironment.sample_init("bounds", None, {}))["default"]
    assert len((await box.exec(FITS.split())).stdout) == 4096
    assert "OutputLimitExceededError" in await failure(box.exec(TOO_MUCH.split()))


async def harbor():
    from harbor.models.task.config import EnvironmentConfig
    from harbor.models.trial.paths import TrialPaths
    from hutch.harbor import HutchEnvironment

    Path("environment").mkdir()
    config = EnvironmentConfig(docker_image="base", storage_mb=32)
    box = HutchEnvironment(Path("environment"), "bounds", "1", TrialPaths(Path("trial")), config)
    await box.start(force_build=False)
    result = await box.exec(TOO_MUCH)
    assert len(result.stdout) == 4096 and "904 more bytes" in result.stderr

    downloads = [
        lambda to: box.download_file("/out/file", f"{to}/file"),
        lambda to: box.download_dir("/out", to),
        lambda to: box.download_dir_with_exclusions(source_dir="/out", target_dir=to, exclude=[]),
        lambda to: box.download_dir_filtered(source_dir="/out", target_dir=to, include=["*"]),
    ]
    for number, download in enumerate(downloads):
        await box.exec("mkdir -p /out; truncate -s 1M /out/file")
        await download(f"small{number}")
        assert Path(f"small{number}/file").stat().st_size == 1 << 20
        await box.exec("truncate -s 33M /out/file")
        assert "disk_mb" in await failure(download(f"large{number}")), number
        assert not list(Path(f"large{number}").iterdir())
    await box.stop(delete=True)


asyncio.run(globals()[sys.argv[1]]())
print("bounded")
