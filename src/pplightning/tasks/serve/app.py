"""The routes. They run in threads, so that a slow request holds no other client up."""

import json
import mimetypes
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket, WebSocketDisconnect
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, ValidationError
from starlette.exceptions import HTTPException

from pplightning.errors import InputError
from pplightning.models.abilities import Spots
from pplightning.tasks.serve import answers, samples, uploads
from pplightning.tasks.serve.guard import MAX_REQUEST_BYTES, Guard
from pplightning.tasks.serve.host import Host
from pplightning.tasks.serve.teaching import Lesson, Teacher


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Question(_Body):
    x: list[Any] = Field(min_length=1)
    second_look: bool = False


class Examples(_Body):
    x: list[Any] = Field(min_length=1)
    y: list[StrictStr | StrictInt]
    names: list[str] | None = None
    channels: list[str] | None = None


class Push(_Body):
    steps: list[Any] | None = None
    close: bool = False


def application(host: Host, names: Iterable[str] = (), public: bool = False) -> FastAPI:
    """`names` and `public` are the `Guard`'s."""
    app = FastAPI(openapi_url=None)  # FastAPI's own pages would load scripts from the internet
    app.add_middleware(Guard, names=names, public=public)
    for kind in (InputError, RequestValidationError, HTTPException, OSError):
        app.add_exception_handler(kind, _refused)

    def teacher() -> Teacher:
        if host.teacher is None:
            raise InputError("Only a few-shot model (experiment=experts) can be taught here.")
        return host.teacher

    @app.get("/api/model")
    def model() -> Response:
        return _json(host.about() | {"max_bytes": MAX_REQUEST_BYTES})

    @app.get("/api/sample")
    def sample() -> Response:
        return _json(host.sample())

    @app.post("/api/classify")
    def classify(question: Question) -> Response:
        model = host.ready(question.second_look)
        x = [sample.x for sample in samples.parsed(question.x, model)]
        return _json({"classes": model.classes.tolist(), "answers": answers.answers(model, x)})

    @app.post("/api/explain")
    def explain(question: Question) -> Response:
        model = host.ready(question.second_look)
        if len(question.x) > 1:
            raise InputError("explain takes one sample at a time.")
        (sample,) = samples.parsed(question.x, model)
        return _json({"classes": model.classes.tolist()} | answers.explanation(model, sample.x))

    @app.post("/api/file")
    async def file(request: Request, format: str) -> Response:
        given = await request.body(), format, host.model, host.reading
        return await run_in_threadpool(lambda: _json(uploads.contents(*given)))

    @app.post("/api/examples")
    def teach(examples: Examples) -> Response:
        count, known = len(examples.x), teacher().model
        names = examples.names or ["example"] * count
        if not count == len(examples.y) == len(names):
            raise InputError("x, y and names must be equally long.")
        given = samples.parsed(examples.x, known, examples.channels)
        teacher().teach([Lesson(*row) for row in zip(given, examples.y, names, strict=True)])
        return model()

    @app.delete("/api/examples")
    def remove(name: str) -> Response:
        teacher().remove(name)
        return model()

    @app.post("/api/save")
    def save() -> Response:
        return _json({"run": str(teacher().save())})

    @app.websocket("/api/stream")
    async def stream(client: WebSocket) -> None:
        await client.accept()
        with suppress(WebSocketDisconnect):
            await _spot(client, host.model)
            await client.close()

    mimetypes.add_type("text/javascript", ".js")  # which Windows's registry may have wrong
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


async def _spot(client: WebSocket, model: object) -> None:
    """Answer each message with the events that it decided. A bad one leaves the stream as it is."""
    if not isinstance(model, Spots):
        await client.send_json({"error": "A stream needs a few-shot model of sequences."})
        return
    stream, closed = await run_in_threadpool(model.stream), False
    while not closed:
        if (message := await client.receive())["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        try:
            push, events = (
                Push.model_validate_json(message.get("text") or message.get("bytes") or ""),
                [],
            )
            if push.steps is not None:
                events += await run_in_threadpool(stream.push, samples.array(push.steps))
            if closed := push.close:
                events += await run_in_threadpool(stream.close)
        except (InputError, ValidationError) as error:
            await client.send_json({"error": _cause(error)})
        else:
            await client.send_json({"events": [event._asdict() for event in events]})


def _json(content: Any, status: int = 200) -> Response:
    """In ASCII, which can also carry a file name that is not valid Unicode."""
    return Response(json.dumps(content), status, media_type="application/json")


def _refused(request: Request, error: Exception) -> Response:
    status = 500 if isinstance(error, OSError) else getattr(error, "status_code", 400)
    return _json({"error": _cause(error)}, status)


def _cause(error: Exception) -> str:
    if isinstance(error, RequestValidationError | ValidationError):
        first = error.errors()[0]
        if first["type"] == "model_attributes_type":
            return "Send a JSON object, with the header Content-Type: application/json."
        return f"{'.'.join(map(str, first['loc'])) or 'message'}: {first['msg']}."
    return getattr(error, "detail", None) or getattr(error, "strerror", None) or str(error)
