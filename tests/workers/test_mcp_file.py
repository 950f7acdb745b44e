import json

import pytest

from toolq.core.errors import SetupError
from toolq.workers.sources.mcp.config import read_servers


def shop(**entry):
    return json.dumps({"mcpServers": {"shop": entry}}, indent=2, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("top", ["mcpServers", "servers"])
def test_a_file_from_another_client_or_editor_is_read(tmp_path, monkeypatch, encoding, top):
    monkeypatch.setenv("SHOP", "café")
    args = ["${SHOP}", "${env:SHOP}", "${UNSET:-東京}", "$SHOP", 8080]
    text = shop(type="stdio", command="npx", args=args, autoApprove=[], env=None, approval=True)
    (tmp_path / "mcp.json").write_text(text.replace("mcpServers", top), encoding=encoding, newline="\r\n")
    (server,) = read_servers(tmp_path / "mcp.json")
    assert server.transport.args == ["café", "café", "東京", "$SHOP", "8080"]
    assert server.options == {"approval": True}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1"),
        ('{\n"mcpServers": {},\n}', "line [23].*no comma"),
        ('{"shop": {"command": "x"}}', "must have the form"),
        ('{"mcpServers": {}, "approval": true}', "Move it"),
        ('{"mcpServers": {}, "aproval": true}', "Move it"),
        ('{"mcpServers": {"shop": {"command": "x"}, "shop": {"command": "y"}}}', "'shop' is set twice"),
        (shop(command="x", aproval=True), "Did you mean 'approval'"),
        (shop(command="x", toolq={"aproval": True}), "Did you mean 'approval'"),
        (shop(command="x", tools={"pay": {"toolq": {"aproval": True}}}), "'pay'.*Did you mean 'approval'"),
        (shop(command="x", approval=True, toolq={"approval": False}), "set twice"),
        (shop(command="x", approval="true"), "boolean"),
        (shop(command="x", disabled="false"), "true or false"),
        (shop(command="x", args="-y"), "'args' must be a list"),
        (shop(command="x", env={"KEY": "${NOT_SET_ANYWHERE}"}), "env.KEY.*NOT_SET_ANYWHERE.*not set"),
        (shop(), 'either "command"'),
        (shop(url="shop.example/mcp"), "must start with http"),
        (shop(url="https://shop.example/sse", type="sse"), "streamable HTTP"),
        (shop(url="https://shop.example", headers={"Key": "s3cret\nmore"}), "'Key' must be one line"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_fix(tmp_path, text, message):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(SetupError, match=rf"mcp\.json.*{message}") as raised:
        read_servers(tmp_path / "mcp.json")
    assert "s3cret" not in str(raised.value)
