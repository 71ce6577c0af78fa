from fastapi import FastAPI, Request, Response

from benchmarks.peers.scoring import load

app = FastAPI()
score = load()


@app.post("/")
async def predict(request: Request):
    return Response(score([await request.body()])[0], media_type="application/json")
