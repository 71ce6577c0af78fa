from benchmarks.peers.scoring import load

score = load()


def handle(requests, _context):
    return requests and score([request["body"] for request in requests])
