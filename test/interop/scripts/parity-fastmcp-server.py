"""The tools of parity-sdk-server.py, written with FastMCP and served on Streamable HTTP.

Usage: parity-fastmcp-server.py PORT
"""

import sys
from collections import Counter

from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from pydantic import BaseModel

server = FastMCP("notes")
counts = Counter()


class Person(BaseModel):
    name: str


@server.tool
def count(ctx: Context) -> str:
    """Counts this session's calls of it."""
    counts[ctx.session_id] += 1
    return f"count {counts[ctx.session_id]}"


@server.tool
def person(name: str) -> Person:
    """Gives structured content."""
    return Person(name=name)


@server.tool
def fail() -> str:
    """Raises an exception."""
    raise ToolError("out of paper")


@server.tool
async def roots(ctx: Context) -> str:
    """Asks the client for its roots."""
    return " ".join(str(root.uri) for root in await ctx.list_roots())


@server.tool
async def greet(ctx: Context) -> str:
    """Asks the user for a name."""
    answer = await ctx.elicit("Who are you?", Person)
    return f"Hello, {answer.data.name}" if answer.action == "accept" else answer.action


@server.prompt
def review(topic: str) -> str:
    return f"Review {topic}"


@server.resource("note://{title}")
def note(title: str) -> str:
    return f"A note on {title}"


server.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False, log_level="warning")
