"""Takes the dataset's text, and the ids that would spell it, out of a report.

Rules mark dataset text in prose with curly quotes, “like this”, and may repeat it in a fix as string literals.
"""

from __future__ import annotations

import re
from dataclasses import replace

from hfdoctor_nb.exhibits import BatchView, FieldView, SplitView
from hfdoctor_nb.findings import AnyReport, Finding, Fix, Location, ReportData
from hfdoctor_nb.secrets import rewrite_strings

NOTICE = "Redacted: the dataset's text and the batches' values are left out."
GAP = "…"

# Labels with more classes than this are taken for token ids when no batch says which they are.
_MAX_CLASSES = 200
# A shorter row, such as "no", would be found inside the report's own words.
_MIN_ROW_LENGTH = 12

_QUOTED = re.compile(r"“([^”]*)”?")
_COMMENT_OR_LITERAL = re.compile(r"""#.*|(?P<quote>['"])(?P<text>(?:\\.|(?!(?P=quote)).)*)(?P=quote)""")
_LITERAL = re.compile(r"""(?<!\w)[rfb]?(?P<quote>['"])(?P<text>(?:\\.|(?!(?P=quote)).)*)(?:(?P=quote)|$)""")
_RAISED = re.compile(r"\b((?:\w*(?:Error|Exception)|Arrow[A-Z]\w+|(?<=\()[A-Z]\w+): )(.+?)(?=\)?$)", re.MULTILINE)
_TYPE_NAME = re.compile(r"[\w.]+")
# An exception may quote data in any form, or with no quotes. So only wordings known to hold none are kept.
_DATA_FREE_MESSAGE = re.compile(
    r"(?:CUDA|HIP|cuDNN) error: [\w -]*\w"
    r"|index out of range in self"
    r"|Target -?\d+ is out of bounds\.?"
    r"|index -?\d+ is out of bounds for dimension \d+ with size \d+"
    r"|all elements of (?:input|target) should be between 0 and 1"
    r"|probability tensor contains either `inf`, `nan` or element < 0"
    r"|Padding_idx must be within num_embeddings"
    r"|No inf checks were recorded[a-z ]+\."
    r"|Attempting to unscale FP16 gradients\."
    r"|element 0 of tensors does not require grad and does not have a grad_fn"
    r"|Expected input batch_size \(\d+\) to match target batch_size \(\d+\)\."
    r"|The (?:expanded )?size of [a-z ]+\(\d+\) must match [a-z ]+\(\d+\) at non-singleton dimension \d+"
    r"|Unable to create tensor, you should probably activate truncation"
    r"|The model did not return a loss from the inputs"
    r"|Asking to pad but the tokenizer does not have a padding token\."
    r"|CUDA out of memory\."
)


def redact(report: AnyReport) -> AnyReport:
    """The findings, shapes, row numbers and configs stay. So does an id beyond its limit, which is the fault itself."""
    if NOTICE in report.notices:
        return report
    private, names = _private_texts(report), _names(report)
    rows = {text for batch in report.batches for text in _texts_of(batch) if len(text) >= _MIN_ROW_LENGTH}
    rows_longest_first = sorted(rows, key=len, reverse=True)

    def without_text(text: str) -> str:
        for row in rows_longest_first:
            text = text.replace(row, GAP)
        return _QUOTED.sub(f"“{GAP}”", text)

    redacted = replace(
        report,
        findings=tuple(_finding(finding, report, private, names) for finding in report.findings),
        batches=tuple(map(_batch, report.batches)),
        splits=tuple(_split(split, report) for split in report.splits),
        trained_on=report.trained_on and replace(report.trained_on, passages=()),
    )
    redacted = _without_exception_messages(rewrite_strings(redacted, without_text))
    return replace(redacted, notices=(*redacted.notices, NOTICE))


def _texts_of(batch: BatchView) -> tuple[str, ...]:
    return (*batch.texts, *(part.text for part in batch.packed))


def _private_texts(report: ReportData) -> set[str]:
    """Every piece of the dataset that the report is known to hold, as it is and as `repr` escapes it."""
    texts = {text for batch in report.batches for text in (*_texts_of(batch), *batch.class_names.values())}
    texts.update(finding.location.token for finding in report.findings if finding.location and finding.location.token)

    def collect(text: str) -> str:
        texts.update(_QUOTED.findall(text))
        return text

    rewrite_strings((report.findings, report.notices), collect)
    return (texts | {repr(text)[1:-1] for text in texts}) - {""}


def _names(report: ReportData) -> set[str]:
    """The names of columns, fields and splits, which a fix needs and which are not the dataset's text."""
    return {
        *(column.name for column in report.columns),
        *(split.name for split in report.splits),
        *(field.name for batch in report.batches for field in batch.fields),
        *(finding.location.field for finding in report.findings if finding.location and finding.location.field),
    }


def _finding(finding: Finding, report: ReportData, private: set[str], names: set[str]) -> Finding:
    fixes = tuple(_fix(fix, private, names) for fix in finding.fixes)
    finding = replace(finding, excerpt=(), fixes=fixes, op=rewrite_strings(finding.op, _without_sentences))
    if (location := finding.location) is None:
        return finding
    if _value_spells_text(location, report):
        token_id = re.compile(rf"(?<=\bid )(?:{location.value}|{location.value:,})(?!,?\d)")
        finding = rewrite_strings(finding, lambda text: token_id.sub(GAP, text))
        location = replace(location, value=None)
    return replace(finding, location=replace(location, token=None))


def _without_sentences(code: str) -> str:
    """The user's line may spell a row out. A single word is taken for the name of a column."""
    return _LITERAL.sub(lambda match: match[0] if match["text"].isidentifier() else f'"{GAP}"', code)


def _value_spells_text(location: Location, report: ReportData) -> bool:
    value, limit = location.value, location.limit
    if not isinstance(value, int) or value < 0 or (limit is not None and value >= limit):
        return False
    if any(value == batch.pad_id or value in batch.special_ids for batch in report.batches):
        return False
    for batch in report.batches:
        for field in batch.fields:
            if field.name == location.field:
                return _may_hold_token_ids(field, batch)
    return location.token is not None or (location.field or "").endswith("input_ids")


def _fix(fix: Fix, private: set[str], names: set[str]) -> Fix:
    """Prose may shorten a text or list a few of many, so one private literal makes all the others suspect."""
    literals = {match["text"] for match in _COMMENT_OR_LITERAL.finditer(fix.code) if match["text"]} - names
    whole = set(map(_bare, private))
    starts = tuple(filter(None, (_bare(text.rstrip(GAP + ". ")) for text in private if text.endswith((GAP, "...")))))
    if not any(literal in whole or literal.startswith(starts) for literal in map(_bare, literals)):
        return fix
    code = _COMMENT_OR_LITERAL.sub(lambda match: f'"{GAP}"' if match["text"] in literals else match[0], fix.code)
    return replace(fix, code=code, runnable=False)


def _bare(text: str) -> str:
    """Prose and `repr` spell quotation marks and backslashes differently, so texts are compared without them."""
    return re.sub(r"""[\\'"“”]""", "", text)


def _batch(batch: BatchView) -> BatchView:
    fields = []
    for field in batch.fields:
        bare = replace(field, data=None, stored_as=None, stored_shape=())
        fields.append(replace(bare, low=None, high=None) if _may_hold_token_ids(field, batch) else bare)
    packed = tuple(replace(part, text="") for part in batch.packed)
    return replace(batch, fields=tuple(fields), texts=(), vocabulary={}, class_names={}, packed=packed)


def _may_hold_token_ids(field: FieldView, batch: BatchView) -> bool:
    return field.kind in ("tokens", "integers") or (field.kind == "labels" and batch.labels_are_tokens)


def _split(split: SplitView, report: ReportData) -> SplitView:
    """A histogram of labels that are token ids is a word count of the dataset."""
    labels_are_tokens = any(batch.labels_are_tokens for batch in report.batches)
    kept = (
        histogram
        for histogram in split.histograms
        if histogram.measure != "label" or not (labels_are_tokens or max(histogram.highs, default=0) > _MAX_CLASSES)
    )
    return replace(split, histograms=tuple(kept))


def _without_exception_messages(report: AnyReport) -> AnyReport:
    """The code of fixes is passed over: `except KeyError: ...` there quotes nothing."""
    kind, colon, own_message = (report.error or "").partition(": ")
    if not _TYPE_NAME.fullmatch(kind):
        kind, colon, own_message = "", "", kind + colon + own_message
    error = report.error and kind + colon + _data_free_part(own_message)

    def rewrite(text: str) -> str:
        if len(own_message) >= _MIN_ROW_LENGTH:
            text = text.replace(own_message, _data_free_part(own_message))
        return _RAISED.sub(lambda match: match[1] + _data_free_part(match[2]), text)

    def in_prose(finding: Finding) -> Finding:
        fixes = tuple(replace(fix, doubt=rewrite(fix.doubt)) for fix in finding.fixes)
        return replace(rewrite_strings(finding, rewrite), fixes=fixes)

    findings = map(in_prose, report.findings)
    return replace(rewrite_strings(replace(report, findings=()), rewrite), findings=tuple(findings), error=error)


def _data_free_part(message: str) -> str:
    if (known := _DATA_FREE_MESSAGE.match(message)) is None:
        return message and GAP
    return message if message[known.end() :] in ("", ".", f" {GAP}") else f"{known[0]} {GAP}"
