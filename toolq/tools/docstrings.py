"""Reads a tool's description, and its parameters', from a Google, NumPy or Sphinx docstring."""

import re
import textwrap

import docstring_parser

_GOOGLE = r"(?:Args|Arguments|Parameters|Params|Keyword Args|Keyword Arguments)"
_PARAMETER_SECTIONS = re.compile(
    rf"^{_GOOGLE}:[ \t]*\n(?:[ \t]*\n)*(?:[ \t]+.*\n|\n)+"
    r"|^(?:Other )?Parameters[ \t]*\n-{3,}[ \t]*\n(?:(?!.+\n-{3,}).*\n)*"
    r"|^[:@](?:param|parameter|arg|argument|key|keyword|type) .*\n(?:[ \t]+.*\n)*",
    re.MULTILINE,
)


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """A dedented docstring without its list of parameters, and that list.

    The rest stays as written, since what a tool returns and when to use it matter to a model. So does a
    list that cannot be parsed.
    """
    heading, _, rest = text.partition("\n")
    if re.fullmatch(rf"{_GOOGLE}:\s*", heading) and not rest.lstrip("\n")[:1].isspace():
        text = f"{heading}\n{textwrap.indent(rest, '    ')}"  # a list that stood alone lost its indent
    try:
        listed = docstring_parser.parse(f"Summary.\n\n{text}").params  # it never parses the first line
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
