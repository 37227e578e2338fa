import base64
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from hfdoctor_nb.exhibits import BatchView, Offender
from hfdoctor_nb.render.batch.marks import stops
from hfdoctor_nb.render.batch.picture import Cursor, Picture, cursor_at, picture_of
from hfdoctor_nb.render.html import to_html
from hfdoctor_nb.report import Report
from tests.render import reports
from tests.render.reports import END, PAD, field

pytestmark = pytest.mark.any_stack


def opened(batch: BatchView, size: int = 64) -> Picture:
    return picture_of(batch, cursor_at(batch, next(iter(batch.offenders), None), size), size)


def batch_with(*fields, **changes) -> BatchView:
    return replace(reports.batch_of(["a b c"]), fields=fields, dataset_rows=None, **changes)


def test_each_position_has_its_roles_and_values():
    stretch = opened(reports.batch_of(["Ask ☃ Verdict"], length=5)).stretch
    assert [stretch.tip(cell) for cell in stretch.cells] == [
        "position 0 · id 12 · label 12 · mask 1 · trained on",
        "position 1 · id 1 · label 1 · mask 1 · trained on, unknown",
        "position 2 · id 13 · label 13 · mask 1 · trained on",
        "position 3 · id 2 · label 2 · mask 1 · trained on, special",
        "position 4 · id 50257 · label -100 · mask 0 · ignored by the loss, padding",
    ]
    assert stretch.under is None


def test_the_mask_tells_an_ending_from_padding_with_the_same_id():
    ids, mask = field("input_ids", "tokens", [[12, END, END]]), field("attention_mask", "mask", [[1, 1, 0]])
    cells = opened(batch_with(ids, mask, pad_id=END, unknown_id=END)).stretch.cells
    assert [cell.roles for cell in cells] == [(), ("special",), ("padding",)]


def test_decoder_inputs_and_labels_line_up():
    stretch = opened(reports.translation()).stretch
    assert (stretch.top, stretch.under, stretch.blames_under) == ("decoder_input_ids", "labels", True)
    assert [(cell.text, cell.under) for cell in stretch.cells[2:4]] == [(" Haus", " ist"), (" ist", "id 99")]
    assert stretch.cells[0].roles == ("trained", "special")
    assert stretch.cells[3].roles == ("offending", "trained")


def test_a_translation_as_long_as_its_source_is_not_lined_up_with_it():
    batch = reports.translation()
    batch = replace(batch, fields=batch.fields[:3])
    assert picture_of(batch, Cursor(0, "input_ids"), 64).stretch.headings == ("id", "mask")
    assert [cell.text for cell in opened(batch).stretch.cells] == ["Das", " Haus", " ist", "id 99", "-100"]


def test_each_sequence_of_a_preference_pair_keeps_its_own_mask():
    batch = batch_with(
        field("chosen_input_ids", "tokens", [[12, 13]]),
        field("chosen_attention_mask", "mask", [[1, 1]]),
        field("rejected_input_ids", "tokens", [[12, 13]]),
        field("rejected_attention_mask", "mask", [[1, 0]]),
    )
    totals = [picture_of(batch, Cursor(0, f"{side}_input_ids"), 64).stretch.totals for side in ("chosen", "rejected")]
    assert totals == [{}, {"padding": 1}]


def test_tags_and_boxes_stand_under_their_tokens():
    batch = batch_with(
        field("input_ids", "tokens", [[12, 13]]),
        field("labels", "labels", [[1, -100]]),
        field("bbox", "integers", [[[0, 0, 5, 5], [1, 2, 3, 2000]]]),
        labels_are_tokens=False,
        class_names={1: "B-PER"},
    )
    assert [cell.under for cell in opened(batch).stretch.cells] == ["B-PER", "-100"]
    blamed = opened(replace(batch, offenders=(Offender("bbox", 0, 1),))).stretch.cells[1]
    assert (blamed.text, blamed.under, blamed.roles[0]) == (" b", "(1, 2, 3, 2000)", "offending")


def test_a_fault_in_a_derived_tensor_is_marked_on_the_tokens_with_what_led_up_to_it():
    offenders = tuple(Offender("position_ids", 1, position) for position in range(512, 600))
    batch = replace(reports.batch_of(["a", "word " * 599]), offenders=offenders)
    stretch = opened(batch).stretch
    assert stretch.start < 500
    assert next(cell.position for cell in stretch.cells if "offending" in cell.roles) == 512
    assert stops(batch) == [offenders[0]]


def test_long_padding_is_folded_and_left_padding_is_skipped():
    right = opened(reports.batch_of(["a"], length=50)).stretch
    assert [cell.repeats for cell in right.folded_cells()] == [1, 1, 1, 47]
    left = opened(batch_with(field("input_ids", "tokens", [[PAD] * 1000 + [12, 13]]))).stretch
    assert left.cells[-1].text == " b"


def test_right_to_left_text_runs_from_the_right():
    assert opened(reports.batch_of(["مرحبا بالعالم"], length=20)).stretch.direction == "rtl"
    assert opened(reports.batch_of(["吾輩は 猫 である"])).stretch.direction == "ltr"


def test_one_offender_among_thousands_shows_on_the_map():
    batch = replace(reports.batch_of(["a", "b"], length=8192), offenders=(Offender("input_ids", 1, 8191),))
    assert opened(batch).overview.paths["offending"][0] == "M63 15h1"


def test_a_row_blamed_as_a_whole_shows_on_the_map():
    batch = replace(reports.batch_of(["a", "b"], length=4), offenders=(Offender("input_ids", 1),))
    assert opened(batch).overview.paths["offending"][0] == "M0 15h2"


def test_a_thumbnail_is_a_png_of_the_stored_pixels():
    batch = reports.pictures()
    picture = opened(batch)
    assert [(each.label, each.offending) for each in picture.thumbnails] == [
        ("0 (cat)", False),
        ("1 (dog)", False),
        ("3", True),
        ("1 (dog)", False),
    ]
    assert picture.thumbnails[3].source is None
    png = base64.b64decode(picture.thumbnails[2].source.partition(",")[2])
    assert np.array_equal(Image.open(io.BytesIO(png)), batch.fields[0].array()[2])


@pytest.mark.parametrize(
    "odd",
    [
        field("odd", "integers", 7),
        field("odd", "tokens", [12, 13]),
        field("odd", "tokens", np.zeros((2, 0))),
        field("odd", "tokens", np.full((2, 4, 3), 12)),
        field("odd", "mask", np.ones((2, 1, 3, 3))),
        field("odd", "floats", [[0.5, np.nan, np.inf]]),
        field("odd", "labels", [[-(2**63), 2**63 - 1]]),
        replace(field("odd", "tokens", [[12]]), data=None, stored_as=None, stored_shape=()),
    ],
    ids=lambda odd: f"{odd.kind}{odd.shape}",
)
@pytest.mark.parametrize("offender", [Offender("odd", 0), Offender("odd", 0, 1), Offender("absent", 9, 999)])
def test_any_shape_is_drawn(odd, offender):
    tokens = reports.batch_of(["a b", "c"]).fields
    for fields in ((odd,), (*tokens, odd)):
        assert "<code>odd</code>" in to_html(Report(batches=(batch_with(*fields, offenders=(offender,)),)))
