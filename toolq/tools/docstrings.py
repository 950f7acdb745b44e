"""Reads a tool's description, and its parameters', from a Google, NumPy or Sphinx docstring."""

import inspect
import re

import docstring_parser

_GOOGLE = r"(?:Args|Arguments|Parameters|Params|Keyword Args|Keyword Arguments)"
_PARAMETER_SECTIONS = re.compile(
    rf"^{_GOOGLE}:[ \t]*\n(?:[ \t]*\n)*(?:[ \t]+.*\n|\n)+"
    r"|^(?:Other )?Parameters[ \t]*\n-{3,}[ \t]*\n(?:(?!.+\n-{3,}).*\n)*"
    r"|^[:@](?:param|parameter|arg|argument|key|keyword|type) .*\n(?:[ \t]+.*\n)*",
    re.MULTILINE,
)


def read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The text without its list of parameters, and that list.

    The rest stays as written, since what a tool returns and when to use it matter to a model. So does a
    list that cannot be parsed.
    """
    text = inspect.cleandoc(docstring)
    try:
        listed = docstring_parser.parse(text).params
    except (docstring_parser.ParseError, IndexError):
        listed = []
    described = {
        name.strip(" *\\`"): " ".join(entry.description.split())
        for entry in listed
        if entry.description and entry.args[0] != "attribute"
        for name in entry.arg_name.split(",")
    }
    if described:
        text = _PARAMETER_SECTIONS.sub("", text + "\n")
    return text.strip(), described
