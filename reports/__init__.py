"""From a results document to the terminal, Markdown, HTML and JUnit. It knows no op and no backend."""
