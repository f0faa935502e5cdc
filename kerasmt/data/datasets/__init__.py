"""The data of the other tasks: labelled texts, QE corpora and running text."""
