"""From parallel corpora to encoded pairs: filtering, splits, the vocabulary and the report."""
