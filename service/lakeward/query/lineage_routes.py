"""The routes that read lineage. They are here because a view that was made a moment ago must first be traced."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from lakeward.lineage.answers import MAX_DEPTH, MAX_NODES, Question
from lakeward.lineage.replies import Direction
from lakeward.query.lineage_chores import catch_up
from lakeward_catalog.errors import BadRequestError
from lakeward_catalog.rest.call import Calling
from lakeward_catalog.rest.envelope import json_response

router = APIRouter(prefix="/api/v1/lineage", tags=["lineage"])
Subject = Annotated[str, Query(max_length=4000, description="A table or view, source:NAME, or node:ID from a graph.")]
Column = Annotated[str | None, Query(min_length=1, max_length=4096, description="Follows this column alone.")]
# Not \w, which would be compiled for all of Unicode 64 times over, into 7 MB.
After = Annotated[str, Query(pattern=r"^[A-Za-z0-9_-]{0,64}$", description="The `next` of the page before.")]


@router.get("")
def get_lineage(
    call: Calling,
    dataset: Subject,
    column: Column = None,
    depth: Annotated[int | None, Query(ge=1, le=MAX_DEPTH)] = None,
) -> Response:
    """Sources, parents and children. The depth is 1 by default, and for a column, all the way."""
    catch_up(call.backend)
    with call.reading() as access:
        return json_response(Question(call.backend, access, dataset, column).lists(depth))


@router.get("/graph")
def get_lineage_graph(
    call: Calling,
    dataset: Subject,
    column: Column = None,
    direction: Direction = "both",
    depth: Annotated[int, Query(ge=1, le=MAX_DEPTH)] = 1,
    columns: Annotated[bool, Query(description="Adds each node's columns, and the column edges.")] = False,
    limit: Annotated[int, Query(ge=1, le=MAX_NODES, description="Of nodes, in each direction.")] = 200,
    after: After = "",
) -> Response:
    """Nodes and edges, nearest first."""
    if after and (depth > 1 or direction == "both"):
        raise BadRequestError("Only one hop in one direction is paged. Give after with depth 1 and up or down.")
    catch_up(call.backend)
    with call.reading() as access:
        question = Question(call.backend, access, dataset, column)
        return json_response(question.graph(direction, depth, limit, columns=columns, after=after))
