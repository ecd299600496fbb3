"""Prints the alerts that Tidewatch sends in Slack's or PagerDuty's form, so that you can try both without an account."""

import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "text" in message:
            print("Slack:", message["text"].replace("\n", "\n    "), flush=True)
        elif message["event_action"] == "trigger":
            print("PagerDuty opens an incident:", message["payload"]["summary"], flush=True)
        else:
            print("PagerDuty resolves an incident", flush=True)
        self.send_response(HTTPStatus.OK)
        self.end_headers()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Keeps the server's own log out of the alerts."""


def main(port: int) -> None:
    with HTTPServer(("127.0.0.1", port), Receiver) as server:
        print(f"Listening on http://127.0.0.1:{port}/", file=sys.stderr)
        try:
            server.serve_forever()
        except KeyboardInterrupt:
            pass


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].isdecimal():
        sys.exit("usage: receiver.py PORT")
    main(int(sys.argv[1]))
