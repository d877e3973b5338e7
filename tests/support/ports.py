"""Servers to run inside a sandbox, and a client for them."""

import socket
import threading

# It prints "up" once it listens on 8000, and closes a connection once it has echoed all of it.
ECHO = """
import socketserver
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)
server = socketserver.ThreadingTCPServer(("127.0.0.1", 8000), Echo)
print("up", flush=True)
server.serve_forever()
"""


def echoed(address, data):
    """What comes back until the other side closes, after this one has finished sending."""

    def send():
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)

    with socket.create_connection(address, timeout=100) as connection:
        sender = threading.Thread(target=send)
        sender.start()
        received = b"".join(iter(lambda: connection.recv(1 << 16), b""))
        sender.join()
    return received
