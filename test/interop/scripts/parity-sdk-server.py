"""A server written with the Python SDK, which keeps a count for each session.

Usage: parity-sdk-server.py stdio, or parity-sdk-server.py sse PORT
"""

import sys
from collections import Counter

from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel

transport = sys.argv[1]
server = FastMCP("notes", log_level="WARNING")
if transport == "sse":
    server.settings.port = int(sys.argv[2])
counts = Counter()


class Person(BaseModel):
    name: str


@server.tool()
def count(ctx: Context) -> str:
    """Counts this session's calls of it."""
    counts[ctx.session] += 1
    return f"count {counts[ctx.session]}"


@server.tool()
def person(name: str) -> Person:
    """Gives structured content."""
    return Person(name=name)


@server.tool()
def fail() -> str:
    """Raises an exception."""
    raise ValueError("out of paper")


@server.tool()
async def roots(ctx: Context) -> str:
    """Asks the client for its roots."""
    return " ".join(str(root.uri) for root in (await ctx.session.list_roots()).roots)


@server.tool()
async def greet(ctx: Context) -> str:
    """Asks the user for a name."""
    answer = await ctx.elicit("Who are you?", Person)
    return f"Hello, {answer.data.name}" if answer.action == "accept" else answer.action


@server.prompt()
def review(topic: str) -> str:
    return f"Review {topic}"


@server.resource("note://{title}")
def note(title: str) -> str:
    return f"A note on {title}"


server.run(transport)
