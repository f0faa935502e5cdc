"""PO, XLIFF and HTML files: segments out, translations in, and every other byte as it was."""
