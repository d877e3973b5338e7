"""Run in a sandbox, it answers requests on port 8080 with their headers, in the background."""

import http.server
import json
import os


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(dict(self.headers)).encode())


server = http.server.HTTPServer(("127.0.0.1", 8080), Handler)
if os.fork() == 0:
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    server.serve_forever()
