"""Runs hutch on a terminal of the test's."""

import fcntl
import os
import select
import termios


class Terminal:
    def __init__(self, hutch, *args, env=None):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.master, (30, 100))
        self.before = termios.tcgetattr(self.slave)
        self.seen = b""
        self.process = hutch.start(
            *args,
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.slave),
            env=env,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        while text.encode() not in self.seen:
            assert select.select([self.master], [], [], 60)[0], self.seen
            self.seen += os.read(self.master, 4096)
        self.seen = self.seen.partition(text.encode())[2]

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
