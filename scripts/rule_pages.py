"""Writes docs/rules from the rules' own files: `python scripts/rule_pages.py`."""

from pathlib import Path

from hfdoctor_nb.rules import catalog

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "rules"
INTRODUCTION = """# Rules

Each finding carries one of these codes, and `%hfdoctor rule CODE` prints its page. The pages are made from the rules'
own files by `scripts/rule_pages.py`.
"""


def pages() -> dict[str, str]:
    index = [INTRODUCTION]
    for family, title in catalog.FAMILIES.items():
        codes = [code for code, path in catalog.files().items() if path.parent.name == family]
        rows = "".join(f"| [{code}]({code}.md) | {catalog.summary(code)} |\n" for code in codes)
        index.append(f"## {title}\n\n| Code | Fault |\n|---|---|\n{rows}")
    return {"README.md": "\n".join(index), **{f"{code}.md": catalog.page(code) for code in catalog.files()}}


if __name__ == "__main__":
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
