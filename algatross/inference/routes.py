"""The HTTP routes of `algatross serve`."""

from collections.abc import Awaitable, Callable
from importlib import metadata
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import ValidationError

from algatross.config.messages import explain_error
from algatross.core.errors import InputError, describe_unknown
from algatross.inference.messages import ActRequest, ActResponse, Refusal, ServedFront
from algatross.inference.service import InferenceService, ValidatedRequest

_ERROR_STATUSES = {
    400: "The body is not JSON.",
    413: "The body is too large.",
    422: "The request does not fit the team.",
}
_MAX_DETAIL_LENGTH = 1000


def make_app(
    service: InferenceService,
    answer: Callable[[ValidatedRequest], Awaitable[ActResponse | InputError]],
    max_bytes: int,
) -> FastAPI:
    """Build the FastAPI app.

    `service` validates each request, and `answer` computes the actions of a valid one, perhaps in a
    batch with others. A body of more than `max_bytes` is refused.
    """
    # FastAPI's pages for browsing the description would load scripts from other hosts.
    app = FastAPI(
        title="Algatross", version=metadata.version("algatross"), docs_url=None, redoc_url=None
    )
    schema = ActRequest.model_json_schema(ref_template="#/components/schemas/{model}")
    parts, fronts = schema.pop("$defs"), service.describe()
    body = {"required": True, "content": {"application/json": {"schema": schema}}}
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

    # The route reads the body itself, so that an oversized one is never held in memory whole.
    @app.post(
        "/act", response_model=ActResponse, responses=refusals, openapi_extra={"requestBody": body}
    )
    async def act(request: Request) -> Response:
        """Return the actions of the team that the request selects."""
        parsed = _parse_request(await _read_body(request, max_bytes))
        try:
            if isinstance(result := await answer(service.validate(parsed)), InputError):
                raise result
        except InputError as error:
            raise HTTPException(422, str(error)[:_MAX_DETAIL_LENGTH]) from None
        return Response(result.model_dump_json(), media_type="application/json")

    app.openapi()["components"]["schemas"] |= parts
    return app


async def _read_body(request: Request, max_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise HTTPException(
                413, f"The body is over {max_bytes:,} bytes. The server's --max-bytes sets that."
            )
    return bytes(body)


def _parse_request(body: bytes) -> ActRequest:
    """Parse a JSON body, or raise an HTTPException that explains one mistake in it."""
    try:
        return ActRequest.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as failure:
        error = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
    if error["type"] == "json_invalid":
        raise HTTPException(400, f"{error['msg']}.")
    place = ".".join(map(str, error["loc"]))[:100] or "The body"
    cause = explain_error(error).replace("a block of `key: value` lines", "an object")
    if error["type"] == "extra_forbidden":
        known = ActRequest.model_fields if len(error["loc"]) == 1 else ("min", "max")
        cause = describe_unknown("key", str(error["loc"][-1])[:100], known)
    raise HTTPException(422, f"{place}: {cause}"[:_MAX_DETAIL_LENGTH])
