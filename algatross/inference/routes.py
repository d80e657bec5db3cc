"""The HTTP routes of `algatross serve`."""

from collections.abc import Awaitable, Callable
from importlib import metadata
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import ValidationError

from algatross.config.messages import explain
from algatross.core.errors import InputError, unknown
from algatross.inference.messages import ActRequest, ActResponse, Refusal, ServedFront
from algatross.inference.service import InferenceService, Ticket

_REFUSALS = {
    400: "The body is not JSON.",
    413: "The body is too large.",
    422: "The request does not fit the team.",
}
_LONGEST_CAUSE = 1000


def make_app(
    desk: InferenceService,
    answer: Callable[[Ticket], Awaitable[ActResponse | InputError]],
    max_bytes: int,
) -> FastAPI:
    # FastAPI's pages for browsing the description would load scripts from other hosts.
    app = FastAPI(
        title="Algatross", version=metadata.version("algatross"), docs_url=None, redoc_url=None
    )
    schema = ActRequest.model_json_schema(ref_template="#/components/schemas/{model}")
    parts, fronts = schema.pop("$defs"), desk.describe()
    body = {"required": True, "content": {"application/json": {"schema": schema}}}
    refusals: Any = {code: {"model": Refusal, "description": x} for code, x in _REFUSALS.items()}

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once a replica has loaded the teams."""
        return {"status": "ok"}

    @app.get("/teams")
    async def teams() -> dict[str, ServedFront]:
        """Each mainland's teams, with their scores and their agents' spaces."""
        return fronts

    # It reads its own body, so that one that is too large is never held whole.
    @app.post(
        "/act", response_model=ActResponse, responses=refusals, openapi_extra={"requestBody": body}
    )
    async def act(request: Request) -> Response:
        """The actions of the team that the request selects."""
        parsed = _parsed(await _body(request, max_bytes))
        try:
            if isinstance(result := await answer(desk.admit(parsed)), InputError):
                raise result
        except InputError as error:
            raise HTTPException(422, str(error)[:_LONGEST_CAUSE]) from None
        return Response(result.model_dump_json(), media_type="application/json")

    app.openapi()["components"]["schemas"] |= parts
    return app


async def _body(request: Request, max_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise HTTPException(
                413, f"The body is over {max_bytes:,} bytes. The server's --max-bytes sets that."
            )
    return bytes(body)


def _parsed(body: bytes) -> ActRequest:
    try:
        return ActRequest.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as failure:
        error = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
    if error["type"] == "json_invalid":
        raise HTTPException(400, f"{error['msg']}.")
    place = ".".join(map(str, error["loc"]))[:100] or "The body"
    cause = explain(error).replace("a block of `key: value` lines", "an object")
    if error["type"] == "extra_forbidden":
        known = ActRequest.model_fields if len(error["loc"]) == 1 else ("min", "max")
        cause = unknown("key", str(error["loc"][-1])[:100], known)
    raise HTTPException(422, f"{place}: {cause}"[:_LONGEST_CAUSE])
