import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from diffreplay.api import Classifier

classifier = Classifier(sys.argv[1])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        (answer,) = classifier.answers(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(400 if answer.problem else 200)
        self.end_headers()
        self.wfile.write(json.dumps(answer._asdict()).encode())


ThreadingHTTPServer(("localhost", int(sys.argv[2])), Handler).serve_forever()
