"""Turns results into text, Markdown, HTML and JUnit. It knows no op and no backend."""
