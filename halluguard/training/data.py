"""Training data is read whole and refused at once, so that a fault does not surface an hour in."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

from halluguard.errors import InputError
from halluguard.rows import Row, RowError, Source, read_rows
from halluguard.training.drafts import Draft

_NAMED = 10


def read_training_rows(paths: Iterable[Source], columns: Mapping[str, str] | None = None) -> list[Row]:
    """Every row, or an error that names those which cannot be used."""
    rows, problems = [], []
    for row in read_rows(paths, columns=columns):
        if isinstance(row, RowError):
            problems.append(str(row))
        elif row.label is None:
            problems.append(f"{row.where}: There is no `label` or `spans`. Add one: 1 marks a hallucination.")
        elif row.evidence.blank:
            problems.append(f"{row.where}: `context` is missing or blank. Add the answer's evidence.")
        else:
            rows.append(row)
    if problems:
        more = [f"... and {len(problems) - _NAMED} more."] if len(problems) > _NAMED else []
        raise InputError("\n".join(["Training has not started. Mend these rows:", *problems[:_NAMED], *more]))
    return rows


def hold_out(drafts: Sequence[Draft], share: float) -> tuple[list[Draft], list[Draft]]:
    """Set aside a share of the sources, so that no document is both learned from and tested on."""
    _require_both_classes(drafts, "The data")
    groups = sorted(
        {draft.group for draft in drafts}, key=lambda name: hashlib.sha256(name.encode()).digest()
    )
    if len(groups) < 2:
        raise InputError("The data comes from one source, so none can be held out. Add other sources.")
    held = set(groups[: max(1, round(share * len(groups)))])
    parts = [d for d in drafts if d.group not in held], [d for d in drafts if d.group in held]
    _require_both_classes(parts[0], "With some sources held out, the rest")
    _require_both_classes(parts[1], f"The held-out part, {len(held)} of {len(groups)} sources,")
    return parts


def _require_both_classes(drafts: Sequence[Draft], name: str) -> None:
    for bad, kind in ((True, "unsupported"), (False, "supported")):
        if not any(draft.bad is bad for draft in drafts):
            raise InputError(
                f"{name} has no {kind} sentence, and training needs both kinds. Add some from several "
                "sources. A bad answer of several sentences counts only if it has `spans`."
            )
