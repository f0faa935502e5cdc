"""LibreTranslate's HTTP API and a page, over the public `Translator`."""
