from mosec import Server, Worker

from benchmarks.peers.scoring import WORK, load


class Scorer(Worker):
    def __init__(self):
        self.score = load()

    def deserialize(self, data):
        return data

    def serialize(self, data):
        return data

    def forward(self, data):
        return self.score(data) if WORK["batch"] > 1 else self.score([data])[0]


if __name__ == "__main__":
    server = Server()
    server.append_worker(Scorer, WORK["workers"], max_batch_size=WORK["batch"], max_wait_time=1)
    server.run()
