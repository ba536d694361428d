"""Runs a plan with FastMCP's client, and prints one line of JSON for each step.

Usage: parity-fastmcp-client.py PLAN
"""

import asyncio
import json
import sys

from fastmcp import Client
from fastmcp.client.transports import SSETransport, StdioTransport, StreamableHttpTransport
from mcp import McpError, types

plan = json.loads(sys.argv[1])


def transport(server):
    if server["type"] == "stdio":
        return StdioTransport(server["command"], server["args"], env=server.get("env"), keep_alive=False)
    if server["type"] == "sse":
        return SSETransport(server["url"])
    return StreamableHttpTransport(server["url"], headers=server.get("headers"))


async def elicit(_message, _response_type, _params, _context):
    return {"name": "tester"}


async def main():
    info = types.Implementation(name=plan["name"], version="1")
    async with Client(transport(plan["server"]), client_info=info, roots=[plan["root"]], elicitation_handler=elicit) as client:
        methods = {
            "tools/list": lambda step: client.list_tools_mcp(),
            "tools/call": lambda step: client.call_tool_mcp(step["name"], step["arguments"]),
            "prompts/get": lambda step: client.get_prompt_mcp(step["name"], step["arguments"]),
            "resources/read": lambda step: client.read_resource_mcp(step["name"]),
        }
        for step in plan["steps"]:
            try:
                print((await methods[step["method"]](step)).model_dump_json(by_alias=True, exclude_none=True))
            except McpError as error:
                print(json.dumps({"error": str(error)}))


asyncio.run(main())
