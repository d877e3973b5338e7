"""Commands that a model starts, leaves running, and comes back to for more output."""

from __future__ import annotations

import time
from dataclasses import dataclass

from .. import aio

# One answer holds no more, however fast the command prints. The next goes on from there.
ANSWER_BYTES = 16 << 20


@dataclass
class Terminal:
    process: aio.Process
    takes_input: bool
    position: int = 0

    async def collect(self, seconds: float) -> tuple[bytes, int | None]:
        """What it has printed after that time or at its end, and its exit code if it has one."""
        deadline, position, output = time.monotonic() + seconds, self.position, bytearray()
        while True:
            more = await self.process.output(position, max(0, deadline - time.monotonic()))
            if more.dropped:
                output += b"\n[... %d bytes left out ...]\n" % more.dropped
            output += more.stdout_bytes + more.stderr_bytes
            position = more.next
            if not more.running or time.monotonic() >= deadline or len(output) > ANSWER_BYTES:
                break
        exit_code = None if more.running else (await self.process.wait()).exit_code
        # Only now, so that a caller who is cancelled loses nothing.
        self.position = position
        return bytes(output), exit_code
