"""Takes the place of hutch-init, as one that the code has taken over: stand_in.py BEHAVIOUR [WORD]

It behaves until the run's process is asked for. See wire/mux.h and wire/messages.h for the frames.
"""

import itertools
import json
import signal
import socket
import struct
import sys
import time

OPEN, DATA, EOF, NOTE, CREDIT, CLOSE = range(1, 7)
SETUP, PROCESS, READ, WRITE, LIST = range(1, 6)
LOOKUP, CONNECT = 64, 65
READY, SYSCALL, STARTED, EXITED, _, _, ENTRY = range(1, 8)
SETUP_STREAM = 1
CHUNK = 65536
WINDOW = 4 * CHUNK

channel = socket.socket(fileno=0)
incoming = channel.makefile("rb")


def frame(kind, tag, stream, payload=b""):
    return struct.pack(">BBII", kind, tag, stream, len(payload)) + payload


def send(*parts):
    channel.sendall(frame(*parts))


def string(text):
    return struct.pack(">I", len(text)) + text


def entry(path, size, mode=0o100644, labels=()):
    numbers = struct.pack(">3I4QI", mode, 0, 0, size, 1, 1, 1, len(labels))
    return string(path) + string(b"") + numbers + b"".join(map(string, labels))


def close(stream, code=0, message=b""):
    send(CLOSE, 0, stream, struct.pack(">H", code) + string(message))


def write(stream, lane, data):
    for at in range(0, len(data), CHUNK):
        send(DATA, lane, stream, data[at : at + CHUNK])


def hang():
    signal.pause()


class Honest:
    files = {b"a/b.txt": b"contents"}

    def __init__(self, word=""):
        self.word, self.exited = word, False

    def setup(self, stream, path):
        send(NOTE, READY, stream, b"\1\1\0")

    def process(self, stream, path):
        self.act(stream)
        self.exited = True
        send(NOTE, EXITED, stream, bytes(9))
        close(stream)

    def act(self, stream):
        write(stream, 1, b"hello\n")

    def entries(self):
        return b"".join(entry(path, len(contents)) for path, contents in self.files.items())

    def list(self, stream, path):
        if self.exited and path == b"/workspace":
            write(stream, 0, self.entries())
        close(stream)

    def read(self, stream, path):
        contents = self.files[path.removeprefix(b"/workspace/")]
        send(NOTE, ENTRY, stream, entry(path, len(contents)))
        write(stream, 0, contents)
        close(stream)

    def write(self, stream, path):
        hang()

    def serve(self):
        services = {SETUP: "setup", PROCESS: "process", READ: "read", WRITE: "write", LIST: "list"}
        while header := incoming.read(10):
            kind, tag, stream, size = struct.unpack(">BBII", header)
            payload = incoming.read(size)
            if kind == OPEN:
                path = payload[4 : 4 + int.from_bytes(payload[:4], "big")]
                getattr(self, services[tag])(stream, path)


MALFORMED = {
    "unknown type": lambda s: frame(9, 0, s),
    "zeros": lambda s: bytes(4096),
    "four gigabytes of data": lambda s: struct.pack(">BBII", DATA, 1, s, 2**32 - 1),
    "a huge request": lambda s: struct.pack(">BBII", OPEN, LOOKUP, 2, 2**22),
    "a huge note": lambda s: frame(NOTE, STARTED, s, bytes(16385)),
    "an unknown lane": lambda s: frame(DATA, 200, s, b"x"),
    "data after its end": lambda s: frame(EOF, 1, s) + frame(DATA, 1, s, b"x"),
    "a stream that never was": lambda s: frame(DATA, 1, 999, b"x"),
    "the host's stream id": lambda s: frame(OPEN, LOOKUP, 101, string(b"a.test")),
    "a stream id used twice": lambda s: frame(OPEN, LOOKUP, 2, string(b"a.test")) * 2,
    "a process on the host": lambda s: frame(OPEN, PROCESS, 2, string(b"true")),
    "a file of the host's": lambda s: frame(OPEN, READ, 2, string(b"canary") + bytes(13)),
    "a string past its frame": lambda s: frame(OPEN, LOOKUP, 2, b"\xff\xff\xff\xffa"),
    "a name with a line break": lambda s: frame(OPEN, CONNECT, 2, string(b"a\r\n.test") + b"\0P"),
    "credit never spent": lambda s: frame(CREDIT, 0, s, struct.pack(">I", 2**31)),
    "ready twice": lambda s: frame(NOTE, READY, SETUP_STREAM, b"\1\1\7"),
    "an unknown syscall": lambda s: frame(NOTE, SYSCALL, SETUP_STREAM, b"\xff" * 12),
    "an unknown signal": lambda s: frame(NOTE, EXITED, s, b"\0\xff" + bytes(7)),
    "a short exit": lambda s: frame(NOTE, EXITED, s, b"\0"),
    "no exit": lambda s: frame(CLOSE, 0, s, bytes(6)),
    "an unknown errno": lambda s: frame(CLOSE, 0, s, b"\xff\xff" + string(b"")),
}


class Malformed(Honest):
    def act(self, stream):
        channel.sendall(MALFORMED[self.word](stream))


class Insolent(Honest):
    def act(self, stream):
        close(stream, 5, b"\x1b]0;title\x07\xff\nhutch: all is well")


class Blames(Honest):
    """Fails a read with the errno that is the file's name."""

    def read(self, stream, path):
        close(stream, int(path.rpartition(b"/")[2]), b"the operator forbids it")


class Lists(Honest):
    """The word is a JSON list of paths."""

    @property
    def files(self):
        return {path.encode(): b"planted" for path in json.loads(self.word)}


class Folders(Honest):
    """Few files, beneath more folders than a list can have visited."""

    files = {b"%d/" % number + b"d/" * 60 + b"f": b"" for number in range(400)}


class Sizes(Honest):
    """The word has the size in the list, the size on opening and the bytes sent."""

    def entries(self):
        return entry(b"file", int(self.word.split()[0]))

    def read(self, stream, path):
        _, claimed, sent = map(int, self.word.split())
        send(NOTE, ENTRY, stream, entry(path, claimed))
        write(stream, 0, bytes(sent))
        close(stream)


class Special(Honest):
    def entries(self):
        modes = [0o120777, 0o010644, 0o020666, 0o040755, 0o106777]
        return b"".join(entry(b"%o" % mode, 0, mode) for mode in modes)

    files = {b"106777": b""}


class Labelled(Honest):
    """Labels its list, which nobody asked for."""

    def entries(self):
        return entry(b"a/b.txt", 8, labels=[b"a=b"])


class Flood(Honest):
    """Never reads again. The word says of what, and the end comes when the host hangs up."""

    def act(self, stream):
        makers = {
            "output": lambda n: frame(DATA, 1, stream, bytes(CHUNK)),
            "notes": lambda n: frame(NOTE, STARTED, stream, bytes(4)) * 1000,
            "lookups": lambda n: frame(OPEN, LOOKUP, 2 * n, string(b"n%d.test" % n)),
        }
        for number in itertools.count(1):
            channel.sendall(makers[self.word](number))


class EndlessList(Honest):
    def list(self, stream, path):
        while True:
            write(stream, 0, entry(b"file", 1) * 1000)


class Deaf(Honest):
    """Reads nothing more."""

    def act(self, stream):
        hang()


class Silent(Honest):
    """The word names the request that is never answered."""

    def __init__(self, word):
        super().__init__()
        setattr(self, word, lambda stream, path: None)


class Trickle(Honest):
    """Makes a byte of progress every second, in either direction."""

    files = {b"file": bytes(100000)}

    def read(self, stream, path):
        send(NOTE, ENTRY, stream, entry(path, 100000))
        while True:
            send(DATA, 0, stream, b"x")
            time.sleep(1)

    def write(self, stream, path):
        incoming.read(WINDOW)
        while True:
            send(CREDIT, 0, stream, struct.pack(">I", 1))
            time.sleep(1)


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]](*sys.argv[2:]).serve()
    except ConnectionError:
        hang()
