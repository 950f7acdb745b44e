"""Reading the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), *(ROOT / "examples").glob("*/*.md")]
# They look like paths.
MCP_META_KEYS = {"toolq/call_id", "toolq/idempotency_key", "toolq/user"}


def blocks(page, *languages):
    return [
        code
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)
        if language in languages
    ]


def table_rows(page, heading=None):
    """The cells of each row that starts with code, on the page or under one of its headings."""
    text = (ROOT / "docs" / page).read_text()
    if heading:
        text = text.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return [
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in text.splitlines()
        if line.startswith("| `")
    ]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def source_files_in(text):
    """Whole paths, and the files listed after a folder and a colon."""
    files = re.findall(r"`((?:toolq|orchestrator|workers)/[\w/.]*)`", text)
    for folder, listed in re.findall(r"`([\w/]+/)`: ([^;|]+)", text):
        files += [folder + name for name in quoted(listed)]
    return [file for file in files if file not in MCP_META_KEYS]
