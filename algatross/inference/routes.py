"""The HTTP routes of `algatross serve`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from importlib import metadata
from typing import Any, cast

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from algatross.config.messages import explain_error
from algatross.core.errors import InputError, describe_unknown
from algatross.inference.messages import (
    ActRequest,
    ActResponse,
    BatchRequest,
    BatchResponse,
    Refusal,
    ServedFront,
    WorldStep,
)
from algatross.inference.service import Answers, InferenceService, ValidatedRequest

Body = ActRequest | BatchRequest
_ERROR_STATUSES = {
    400: "The body is not JSON.",
    413: "The body is too large.",
    422: "The request does not fit the team.",
}
_MAX_DETAIL_LENGTH = 1000


def make_app(
    service: InferenceService,
    answer: Callable[[Sequence[ValidatedRequest]], Awaitable[Answers]],
    max_bytes: int,
) -> ASGIApp:
    """Build the app.

    `service` validates each request, and `answer` computes the actions in a valid one's worlds,
    perhaps in a batch with others. A body of more than `max_bytes` is refused.
    """
    # FastAPI's pages for browsing the description would load scripts from other hosts.
    app = FastAPI(
        title="Algatross", version=metadata.version("algatross"), docs_url=None, redoc_url=None
    )
    parts: dict[str, Any] = {}
    fronts = service.describe()
    refusals: Any = {
        code: {"model": Refusal, "description": x} for code, x in _ERROR_STATUSES.items()
    }

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Report that a replica has loaded the teams."""
        return {"status": "ok"}

    @app.get("/teams")
    async def teams() -> dict[str, ServedFront]:
        """List each mainland's teams, with their scores and their agents' spaces."""
        return fronts

    async def run(request: Request, model: type[Body]) -> list[ActResponse]:
        # The body is read here, so that an oversized one is never held in memory whole.
        parsed = _parse_request(await _read_body(request, max_bytes), model)
        try:
            answers = await answer(service.validate(parsed))
            for number, each in enumerate(answers):
                if isinstance(each, InputError):
                    raise InputError(f"worlds.{number}: " * (model is BatchRequest) + str(each))
        except InputError as error:
            raise HTTPException(422, str(error)[:_MAX_DETAIL_LENGTH]) from None
        return cast(list[ActResponse], answers)

    def describe(request: type[Body], response: type[BaseModel]) -> dict[str, Any]:
        schema = request.model_json_schema(ref_template="#/components/schemas/{model}")
        parts.update(schema.pop("$defs"))
        body = {"required": True, "content": {"application/json": {"schema": schema}}}
        return {
            "response_model": response,
            "responses": refusals,
            "openapi_extra": {"requestBody": body},
        }

    @app.post("/act", **describe(ActRequest, ActResponse))
    async def act(request: Request) -> Response:
        """Return the actions of the team that the request selects."""
        (result,) = await run(request, ActRequest)
        return Response(result.model_dump_json(), media_type="application/json")

    @app.post("/act/batch", **describe(BatchRequest, BatchResponse))
    async def act_in_batch(request: Request) -> Response:
        """Return that team's actions in each of many worlds."""
        worlds = await run(request, BatchRequest)
        result = BatchResponse(worlds=[*worlds], mainland=worlds[0].mainland, team=worlds[0].team)
        return Response(result.model_dump_json(), media_type="application/json")

    app.openapi()["components"]["schemas"] |= parts
    return _add_shortcuts(app, {"/act": act, "/act/batch": act_in_batch})


def _add_shortcuts(
    app: FastAPI, posts: Mapping[str, Callable[[Request], Awaitable[Response]]]
) -> ASGIApp:
    """Call some routes directly, since FastAPI's layers would take a third of their time."""

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"] not in posts:
            return await app(scope, receive, send)
        try:
            response = await posts[scope["path"]](Request(scope, receive))
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code)
        except ClientDisconnect:
            return None
        return await response(scope, receive, send)

    return dispatch


async def _read_body(request: Request, max_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise HTTPException(
                413, f"The body is over {max_bytes:,} bytes. The server's --max-bytes sets that."
            )
    return bytes(body)


def _parse_request(body: bytes, model: type[Body]) -> Body:
    """Parse a JSON body, or raise an HTTPException that explains one mistake in it."""
    try:
        return model.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as failure:
        error = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
    if error["type"] == "json_invalid":
        raise HTTPException(400, f"{error['msg']}.")
    place = ".".join(map(str, error["loc"]))[:100] or "The body"
    cause = explain_error(error).replace("a block of `key: value` lines", "an object")
    if error["type"] == "extra_forbidden":
        inner = WorldStep.model_fields if error["loc"][0] == "worlds" else ("min", "max")
        known = model.model_fields if len(error["loc"]) == 1 else inner
        cause = describe_unknown("key", str(error["loc"][-1])[:100], known)
    raise HTTPException(422, f"{place}: {cause}"[:_MAX_DETAIL_LENGTH])
