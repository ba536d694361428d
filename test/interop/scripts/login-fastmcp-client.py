"""Logs in to the URL that is the argument, and calls echo."""

import asyncio
import sys

from fastmcp import Client


async def main() -> None:
    async with Client(sys.argv[1], auth="oauth") as client:
        print((await client.call_tool("echo", {})).content[0].text)


asyncio.run(main())
