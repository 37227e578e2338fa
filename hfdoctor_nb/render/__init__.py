"""Views of a Report: text, HTML, Markdown, a table and the inspector widget. No torch is imported here."""
