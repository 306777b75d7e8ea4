"""The lines of a text file that hold no data: those that `skip` names, and comments."""

import re

from beliefwire.coordinator.scenario.fields import Reads

_USUAL_COMMENT = r"[#%](?:[ \t#%-].*)?"
_NEVER_DATA = r'sep=.|\{".*\}'  # Excel's hint, and a title in JSON
_NUMBER_CELL = re.compile(r"(?:^|[\s,;|])[+-]?\.?\d[\d.e+-]*(?:$|[\s,;|])")
_BARE_COMMENT = re.compile(rf"#([A-Za-z]+: |(?!.*{_NUMBER_CELL.pattern}))")
_TOP = 1 << 16


def without_comments(text: str, options: Reads) -> tuple[str, list[str], int]:
    """The text with those lines left empty, so that the others keep their numbers.

    With it come the comments above the first row, and the number of all comments.
    """
    text = _skipping(text, options.skip or 0)
    mark = _USUAL_COMMENT if options.comment is None else options.comment and f"{re.escape(options.comment)}.*"
    comment = re.compile(rf"^[ \t]*(?:{'|'.join(filter(None, (mark, _NEVER_DATA)))})$", re.MULTILINE)
    cut = text.find("\n", _TOP)
    lines = (text if cut < 0 else text[:cut]).split("\n")
    # Words after a bare # are a comment too where they stand above numbers, since they cannot be such a row.
    has_numbers = options.comment is None and any(map(_NUMBER_CELL.search, lines))
    above, end = [], 0
    for line in lines:
        if comment.match(line) or (has_numbers and _BARE_COMMENT.match(line)):
            above += [line] * bool(line.strip("#% \t"))
        elif line.strip():
            break
        end += len(line) + 1
    top, count = re.subn(r".*\S.*", "", text[:end])
    text = top + text[end:] if count else text
    may_have_more = options.comment in text if options.comment else "#" in text or "%" in text
    if may_have_more or comment.search(text, 0, _TOP):  # The pattern is slow over a long file.
        text, later = comment.subn("", text)
        count += later
    return text, above, count


def _skipping(text: str, skip: int | list[int]) -> str:
    if not skip:
        return text
    last = skip if isinstance(skip, int) else max(skip)
    unwanted = range(1, skip + 1) if isinstance(skip, int) else set(skip)
    return "\n".join("" if number in unwanted else line for number, line in enumerate(text.split("\n", last), 1))
