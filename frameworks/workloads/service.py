"""`generate()` behind FastAPI, with OpenTelemetry's own instrumentation: `service.py PORT`."""

import contextlib
import signal
import sys
from collections.abc import AsyncIterator

import gpt2
import torch
import uvicorn
from fastapi import FastAPI
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic import BaseModel
from transformers.generation import BaseStreamer

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer(__name__)
model = gpt2.model().half().cuda().eval()


@contextlib.asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    yield
    provider.shutdown()


app = FastAPI(lifespan=lifespan)
FastAPIInstrumentor.instrument_app(app, excluded_urls="health", exclude_spans=["send", "receive"])


class Request(BaseModel):
    prompt: list[int]
    max_tokens: int


class Finished(Exception):
    pass


class Collector(BaseStreamer):
    """Ends the generation itself: a simulated device does not work out that it is over."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.tokens: list[int] = []

    def put(self, value: torch.Tensor) -> None:
        self.tokens += value.flatten().tolist()
        if len(self.tokens) >= self.length:
            raise Finished

    def end(self) -> None:
        pass


@app.get("/health")
def health() -> None:
    pass


@app.post("/v1/completions")
def complete(request: Request) -> list[int]:
    streamer = Collector(len(request.prompt) + request.max_tokens)
    prompt = torch.tensor([request.prompt]).cuda()
    with tracer.start_as_current_span("generate"), contextlib.suppress(Finished):
        model.generate(prompt, max_new_tokens=request.max_tokens, streamer=streamer)
    return streamer.tokens[len(request.prompt) :]


if __name__ == "__main__":
    # Uvicorn passes the signal on once it has stopped, and libraries should get to clean up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
