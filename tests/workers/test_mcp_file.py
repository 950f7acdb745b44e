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
    args = ["${SHOP}", "${env:SHOP}", "${UNSET:-東京}", "--at=$SHOP/$OWN", "$$SHOP $top US$SHOP $5", 8080]
    text = shop(type="stdio", command="npx", args=args, autoApprove=[], env={"OWN": "$SHOP"}, approval=True)
    (tmp_path / "mcp.json").write_text(text.replace("mcpServers", top), encoding=encoding, newline="\r\n")
    (server,) = read_servers(tmp_path / "mcp.json")
    assert server.transport.args == [
        "café",
        "café",
        "東京",
        "--at=café/café",
        "$SHOP $top US$SHOP $5",
        "8080",
    ]
    assert server.options == {"approval": True}


def test_an_editors_comments_variables_and_env_file_are_read(tmp_path):
    (tmp_path / "shop.env").write_text("TOKEN='a b'\r\nMODE=test\r\n", encoding="utf-8-sig")
    (tmp_path / ".vscode").mkdir()
    (tmp_path / ".vscode/mcp.json").write_text(r"""{ // the "shop
        "inputs": [],
        "servers": {"shop": {
            "command": "${workspaceFolder}${/}run", /* "approval": true, */
            "args": ["http://a/*b*/", "\\", "c,]\"//", /* last */ ],
            "envFile": "${workspaceFolder}/shop.env", "env": {"MODE": "live"}, "tools": ["*"],
        }},
    } // end""")
    (server,) = read_servers(tmp_path / ".vscode/mcp.json")
    assert server.transport.command == str(tmp_path / "run")
    assert server.transport.args == ["http://a/*b*/", "\\", 'c,]"//']
    assert server.transport.env == {"TOKEN": "a b", "MODE": "live"}
    assert server.serves("anything") and server.options == {}


@pytest.mark.parametrize(
    ("entry", "asked"),
    [({"timeout": 30000}, True), ({"timeout": 3600}, False), ({"toolq": {"timeout": 30000}}, False)],
)
def test_a_timeout_that_looks_like_milliseconds_is_asked_about(tmp_path, caplog, entry, asked):
    (tmp_path / "mcp.json").write_text(shop(command="x", **entry))
    assert read_servers(tmp_path / "mcp.json")[0].options == entry.get("toolq", entry)
    assert ("Did you mean milliseconds? Then write 30." in caplog.text) == asked


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1"),
        ('{ // a\n/* b\nc */ "mcpServers": {}\n"x": 1}', "line 4, column 1.*comma"),
        (shop(url="http://x", headers={"A": "Bearer $UNSET"}), r"uses \$UNSET, which is not set.*write \$\$"),
        (shop(command="x", env={"KEY": "${input:api-key}"}), r"cannot ask: write \$\{env:API_KEY\}"),
        (shop(command="x", envFile="absent.env"), "'shop': absent.env cannot be read"),
        (shop(command="x", tools=[{"name": "pay"}]), "only their names"),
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
