from dataclasses import replace

import pytest
from bs4 import BeautifulSoup

from hfdoctor_nb.render.html import to_html, to_page
from hfdoctor_nb.report import Report
from tests.render import reports

pytestmark = pytest.mark.any_stack


def parsed(html: str) -> BeautifulSoup:
    return BeautifulSoup(html, "html.parser")


def test_the_cause_is_in_view_and_the_rest_is_folded():
    page = parsed(to_html(reports.failed()))
    folded = [" ".join(details.extract().summary.text.split()) for details in page.select("details:not(details *)")]
    assert folded == ["warning 2 eval rows are longer than the model can read position-overflow", "Batch", "Configs"]
    assert page.h3.text == reports.ADDED_TOKEN.title
    assert page.pre.text == "model.resize_token_embeddings(len(tokenizer))"
    assert "restart the kernel" in page.select_one(".hfd-notice").text


def test_the_place_is_marked_without_any_style():
    excerpt = parsed(to_html(reports.failed())).select_one(".hfd-excerpt")
    assert " ".join(excerpt.text.split()) == "… 14 skip 15 it 16 <|endoftext|> [17 [PAD]] 18 [PAD]"


def test_disagreements_come_first():
    names = [" ".join(name.text.split()) for name in parsed(to_html(reports.failed())).select("th[scope=row]")]
    assert names[:3] == ["Vocabulary size disagree", "Pad id disagree", "Maximum length"]


def test_a_page_has_the_charts_and_needs_no_script_or_network():
    html = to_page(replace(reports.failed(), batches=(reports.pictures(),)))
    page = parsed(html)
    assert html.lstrip().startswith("<!DOCTYPE html>")
    assert len(page.select(".hfd-plot")) == 7
    assert not page.select("script, link, [onclick], [href]")
    assert [image["src"][:10] for image in page.select("[src]")] == ["data:image"]
    assert "url(" not in html
    assert "@import" not in html


def test_the_users_text_stays_text():
    html = to_page(reports.awkward())
    page = parsed(html)
    assert not page.select("script, img")
    assert len(page.select("style")) == 2
    assert html.replace("\n", "").isprintable()
    assert page.h3.text.startswith(r"<script>alert(1)</script></style><img src=x> $x$ \(y\) \x1b[2J")
    assert not any("$x$" in stretch for stretch in page.h3.strings)


def test_a_healthy_report_is_a_few_lines():
    summary = parsed(to_html(reports.healthy())).select_one(".hfd-prose")
    assert [line.text for line in summary.select("p")] == [
        "✓ hfdoctor found no problems.",
        "Checked: one batch; all 2,500 train rows.",
        "Not checked: the eval set, since there is none.",
    ]


def test_notices_alone_make_no_claim_of_health():
    assert parsed(to_html(Report(notices=("Restart.",)))).text.strip() == "Restart."


def test_a_sample_is_not_called_a_full_scan():
    text = parsed(to_page(reports.failed())).text
    assert "all 2,500 rows read" in text
    assert "only 200 of 5,000 rows read" in text
