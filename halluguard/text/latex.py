"""Reading the LaTeX that chat models write around numbers: `$5\\,\\text{mg}$` is 5 mg, and no $5.

Converters such as pylatexenc give no offsets, and take every dollar sign for the start of a formula.
"""

import re
from collections.abc import Iterator

_SYMBOLS = {"times": "×", "cdot": "×", "div": "÷", "pm": "±", "approx": "≈", "sim": "~", "neq": "≠"}
_SYMBOLS |= {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "lt": "<", "gt": ">", "to": "→", "rightarrow": "→"}
_SYMBOLS |= {"degree": "°", "mu": "µ", "pi": "π", "euro": "€", "pounds": "£", "quad": " ", "qquad": " "}
_STYLES = "text|textbf|textit|textrm|mathrm|mathbf|mathit|operatorname|boxed"
_TOKEN = re.compile(
    r"\\[dt]?frac\{(?P<top>[\w.]{1,20})\}\{(?P<bottom>[\w.]{1,20})\}"
    r"|(?P<fraction>\\[dt]?frac\{)"
    r"|(?P<degree>\^(?:\\circ|\{\\circ\}))"
    rf"|\\(?P<symbol>{'|'.join(_SYMBOLS)})(?![A-Za-z])"
    r"|\\(?P<escaped>[$%&#_{}])|\\\[(?P<citation>\d{1,3})\\\]"
    r"|(?P<space>\\[,;: ]|(?<=\w)~|\\\\(?=\s|$))"
    rf"|\\(?:(?:{_STYLES})(?=\{{)|(?:left|right|displaystyle)(?![A-Za-z])|(?:begin|end)\{{\w+\*?\}}|[!()\[\]])"
    r"|(?P<layout>[{}]|&(?==))"
)
# As in Pandoc, a formula has no space inside its single dollar signs, and no digit after them.
_DOLLARS = re.compile(
    r"(?<![\w\\$])(?:\$\$(?P<display>(?:\\.|[^$\\]){1,400}+)\$\$"
    r"|\$(?!\s)(?P<inline>(?:\\.|[^$\\\n]){1,200}+)(?<![\s(/–-])\$)(?![\w$])"
)
_WORDS = re.compile(r"[A-Za-z]{3}|[A-Z]{2}$")  # "$5 in US$" is no formula
_MARKDOWN = ("escaped", "citation")  # escapes that are no sign of LaTeX
_MATHS = re.compile(r"[\\^=]")


def latex_edits(text: str) -> Iterator[tuple[int, int, str]]:
    """Each span of LaTeX's own, and what it is read as. Text without any is left alone."""
    if "\\" not in text and text.count("$") < 2:
        return
    is_latex = False
    for formula in _DOLLARS.finditer(text):
        part = formula.lastgroup or ""
        if _MATHS.search(formula[part]) or not _WORDS.search(formula[part]):
            is_latex = True
            yield formula.start(), formula.start(part), ""
            yield formula.end(part), formula.end(), ""
    tokens = list(_TOKEN.finditer(text))
    is_latex = is_latex or any(token.lastgroup not in ("layout", "space", *_MARKDOWN) for token in tokens)
    closers: list[str] = []  # what the closing brace of each open group is read as
    for token in tokens:
        if is_latex or token.lastgroup in _MARKDOWN:
            yield *token.span(), _read(token, closers)


def _read(token: re.Match[str], closers: list[str]) -> str:
    match token.lastgroup:
        case "bottom":
            mixed = token.string[token.start() - 1 : token.start()].isdigit()  # one and a half
            return f"{' ' * mixed}{token['top']}/{token['bottom']}"
        case "fraction":
            closers.append(" / ")
        case "degree":
            return "°"
        case "symbol":
            return _SYMBOLS[token["symbol"]]
        case "escaped":
            return token["escaped"]
        case "citation":
            return f"[{token['citation']}]"
        case "space":
            return " "
        case "layout" if token[0] == "{":
            closers.append("")
        case "layout" if token[0] == "}":
            return closers.pop() if closers else ""
    return ""
