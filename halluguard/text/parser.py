"""The one spaCy pipeline, which tags, parses and finds the names in English text."""

from functools import cache
from typing import TYPE_CHECKING

from halluguard.errors import ModelError
from halluguard.imports import missing_extra

if TYPE_CHECKING:
    from spacy.language import Language

NAME = "en_core_web_sm"


@cache
def pipeline() -> "Language":
    """Loaded once for the process. It is shared, so do not add, remove or disable its components."""
    try:
        import spacy

        return spacy.load(NAME)
    except ImportError as error:
        raise ModelError(missing_extra("halluse", "Parsing sentences with spaCy")) from error
    except OSError as error:
        raise ModelError(
            f"spaCy's English pipeline is not installed. Run: python -m spacy download {NAME}"
        ) from error
