"""Some rows hold an array of another shape than the rest, so they cannot be stacked into a batch.

## Why it happens

- **Channels.** A few images are grayscale or have an alpha channel.
- **Sizes.** The images are not resized, or only their shorter side is.
- **Lengths.** Sounds, sequences or lists of boxes are not padded.

## Example

    torch.tensor(np.array(Image.open(path)))  # (height, width) for a grayscale file

## Fix

`image.convert("RGB")`, resize to both a height and a width, or pad in a collator.
"""

from collections import defaultdict

from hfdoctor_nb.evidence.error_kinds import SHAPE_MISMATCH, UNCOLLATABLE
from hfdoctor_nb.rules.kit import Claim, Evidence, RaisedError, Reader, Sketch, cause_of_error, explained
from hfdoctor_nb.rules.odd_rows import rows_of
from hfdoctor_nb.subject.splits import columns_of
from hfdoctor_nb.wording import listing

TIME_SHARE = 0.7

Shape = tuple[int, ...]


@cause_of_error("rows-differ-in-shape", UNCOLLATABLE, SHAPE_MISMATCH, before=["batch-cannot-be-made", "shape-mismatch"])
def explain(evidence: Evidence, raised: RaisedError) -> Claim | None:
    sample = raised.sample
    if sample is None or sample.failed_in != "collator" or (reader := evidence.reader_of(sample.split)) is None:
        return None
    rows = [columns_of(example) for example in sample.examples]
    column = next((name for name in rows[0] if len({_shape_of(row.get(name)) for row in rows} - {None}) > 1), None)
    if column is None:
        return None
    by_shape, read = _rows_by_shape(reader, column)
    for number, row in zip(sample.rows, rows, strict=True):
        by_shape[_shape_of(row.get(column)) or ()].update([number] if number >= read else [])
    usual, *others = sorted((shape for shape in by_shape if by_shape[shape]), key=lambda shape: -len(by_shape[shape]))
    odd = rows_of(row for shape in others for row in by_shape[shape])
    name = f"part {column}" if column.isdigit() else f"`{column}`"
    scope = "" if read == reader.split.size else f" Only the first {read:,} rows were read."
    found = f"It has shape {usual} in {len(by_shape[usual]):,} rows, and {listing(others, 3)} in {odd.count:,}.{scope}"
    why, fix = _cause(usual, others)
    title, few = f"{name} does not have one shape in all rows", odd if odd.count <= len(by_shape[usual]) else None
    return explained(raised, title, [found, why], fix, field=column, rows=few)


def _shape_of(value: object) -> Shape | None:
    if isinstance(value, list | tuple):
        return (len(value), *((_shape_of(value[0]) or ()) if value else ()))
    return tuple(value.shape) if hasattr(value, "shape") else None


def _rows_by_shape(reader: Reader, column: str) -> tuple[dict[Shape, set[int]], int]:
    found: dict[Shape, set[int]] = defaultdict(set)
    read = 0
    for read, example in enumerate(reader.in_order(TIME_SHARE), 1):
        found[_shape_of(columns_of(example).get(column)) or ()].add(read - 1)
    return found, read


def _cause(usual: Shape, others: list[Shape]) -> tuple[str, Sketch]:
    def without_channels(shape: Shape) -> Shape:
        return tuple(size for size in shape if size > 4)

    is_image = len(usual) > 1 and len(without_channels(usual)) == 2 and max(map(len, (usual, *others))) == 3
    if is_image and all(without_channels(shape) == without_channels(usual) for shape in others):
        why = "Why: they differ in their channels. A grayscale image has 1, an RGB image 3 and an RGBA image 4."
        return why, Sketch("Convert every image as you load it", "image = image.convert('RGB')")
    if is_image:
        why = "Why: the images have different sizes. `Resize` with one number sets only the shorter side."
        return why, Sketch("Resize them to one height and one width", "transforms.Resize((height, width))")
    why = "Why: their lengths differ, and the collator does not pad them."
    return why, Sketch("Pad them in a `collate_fn`, or keep them in a list", "pad_sequence(rows, batch_first=True)")
