"""Translate standard input with the SavedModel in this folder.

    pip install tensorflow sentencepiece tokenizers
    python example.py [--tag TAG] < source.txt

It answers line by line. For speed, give the model many sentences at once, padded with 0. The
signature "search" also takes beam, length_penalty, max_length_ratio and no_repeat_ngram.
"""

import tensorflow as tf

from kerasmt.export.examples.lines import FOLDER, Export, Ids


def main() -> None:
    export, model = Export(), tf.saved_model.load(str(FOLDER))

    def search(source: Ids, forced: Ids, limit: int) -> Ids:
        inputs = {"source": source} | ({"forced": forced} if forced else {})
        tensors = {name: tf.constant([ids], tf.int32) for name, ids in inputs.items()}
        found = model.signatures["serving_default"](**tensors)  # It works out the limit itself.
        return found["ids"][0, 0].numpy().tolist()  # [sentence, rank, token]

    export.answer(search)


if __name__ == "__main__":
    main()
