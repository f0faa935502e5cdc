"""The special ids, which are the same for every tokenizer."""

PAD = 0
UNKNOWN = 1
BEGIN = 2
END = 3

SPECIAL_PIECES = ("<pad>", "<unk>", "<s>", "</s>")
