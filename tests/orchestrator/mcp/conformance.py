"""Runs the MCP project's conformance tool against a private deployment: `make mcp-conformance`.

It needs Node 22, whose npx fetches the tool. Arguments, if any, name the revisions to test.
"""

import json
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.harness import Stack

TOOL = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
OF_BOTH = [
    "tools-list",
    "tools-call-simple-text",
    "tools-call-error",
    "tools-call-with-progress",
    "json-schema-2020-12",
    "dns-rebinding-protection",
]
SCENARIOS = {
    "2025-11-25": ["server-initialize", "ping", *OF_BOTH],
    "2026-07-28": [
        "http-header-validation",
        "http-custom-header-server-validation",
        "server-sse-multiple-streams",
        *OF_BOTH,
    ],
}


def run(stack, revision, scenario):
    """Whether the scenario passed, and its checks."""
    results = stack.folder / revision / scenario
    command = ["npx", "--yes", TOOL, "server", "--url", f"{stack.url}/mcp", "--output-dir", results]
    done = subprocess.run(
        [*command, "--spec-version", revision, "--scenario", scenario], capture_output=True, text=True
    )
    checks = [check for file in results.rglob("checks.json") for check in json.loads(file.read_text())]
    passed = bool(checks) and done.returncode == 0
    if not passed:
        print(done.stdout, done.stderr)
    return passed, Counter(check["status"].lower() for check in checks)


def main(revisions):
    tools, failed = Path(__file__).with_name("conformance_tools.py"), 0
    with TemporaryDirectory() as folder, closing(Stack(folder, redis=False, tools=tools)) as stack:
        stack.start()
        for revision in revisions:
            scenarios, passes, checks = SCENARIOS[revision], 0, Counter()
            for scenario in scenarios:
                passed, counts = run(stack, revision, scenario)
                print(revision, scenario, "passed" if passed else "FAILED", dict(counts), flush=True)
                passes, checks = passes + passed, checks + counts
            print(f"{revision}: {passes} of {len(scenarios)} scenarios passed. Checks: {dict(checks)}")
            failed += len(scenarios) - passes
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SCENARIOS))
