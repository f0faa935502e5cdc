"""Translate standard input with the Keras model in this folder.

    pip install sentencepiece tokenizers  # and kerasmt, which defines the model's class
    python example.py [--tag TAG] < source.txt

The file is the bare model, for inspection and further training. This greedy search shows its
inputs and outputs; for fast translation, export to CTranslate2 or a SavedModel.
"""

import keras
import numpy as np

from kerasmt import Transformer
from kerasmt.export.examples.lines import BEGIN, END, FOLDER, PAD, Export, Ids


def main() -> None:
    export = Export()
    model: Transformer = keras.saving.load_model(FOLDER / "model.keras")

    def greedy_search(source: Ids, forced: Ids, limit: int) -> Ids:
        target = [BEGIN, *forced]
        while len(target) <= limit and target[-1] != END:
            logits = model({"source": np.array([[*source, END]]), "target": np.array([target])})
            scores = np.array(logits[0, -1])  # [sentence, position, token]
            scores[[PAD, BEGIN] if target[1 + len(forced) :] else [PAD, BEGIN, END]] = -np.inf
            target.append(int(scores.argmax()))
        return target

    export.answer(greedy_search)


if __name__ == "__main__":
    main()
