"""Speaking MCP by hand, where a test needs to see the HTTP."""

import json

OLDER = "2025-11-25"
CURRENT = "2026-07-28"


def message(method, version=OLDER, meta=(), headers=(), **params):
    """The arguments of a POST to /mcp."""
    meta = dict(meta)
    sent = {"accept": "application/json, text/event-stream", "mcp-protocol-version": version}
    if version == CURRENT:
        meta["io.modelcontextprotocol/protocolVersion"] = version
        meta["io.modelcontextprotocol/clientCapabilities"] = {}
        sent |= {"mcp-method": method} | ({"mcp-name": params["name"]} if "name" in params else {})
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
    return {"content": json.dumps(body), "headers": sent | dict(headers)}


def result_of(reply):
    assert reply.status_code == 200, reply.text
    return json.loads(reply.text.rpartition("\ndata: ")[2])["result"]


def text_of(result):
    [content] = result["content"]
    return content["text"]
