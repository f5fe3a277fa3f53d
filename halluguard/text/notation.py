"""YAML and TOML in a fence. They state facts as JSON does, unless they are settings to use."""

import json
import re
import tomllib

import yaml

from halluguard.text.instructions import is_command
from halluguard.text.split.code import introduces_code

_FENCED = re.compile(r"[`~]{3,} *(?P<label>ya?ml|toml|ini)\b[^\n]*\n(?P<body>.*)\n[^\n]*", re.I | re.S)
_HOW_TO = re.compile(r"\bhow (?:to|do|can|should|would)\b|`", re.I)
_ALIAS = re.compile(r"(?<![^\s,\[{])\*\w")  # these can unfold to any size, and only settings have them


def stated_data(code: str, lead_in: str, question: str) -> str | None:
    """The block's value as JSON. None if it is a program or settings."""
    if not (found := _FENCED.fullmatch(code)) or is_command(lead_in) or _ALIAS.search(code):
        return None
    if any(introduces_code(words) or _HOW_TO.search(words) for words in (lead_in, question)):
        return None
    load = yaml.safe_load if found["label"][0] in "yY" else tomllib.loads
    try:
        value = load(found["body"])
        return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError):
        return None
