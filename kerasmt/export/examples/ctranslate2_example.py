"""Translate standard input with the CTranslate2 model in this folder.

    pip install ctranslate2 sentencepiece tokenizers
    python example.py [--tag TAG] < source.txt

It answers line by line. For speed, give `translate_batch` many sentences and a `max_batch_size`,
and give the translator as many `inter_threads` as there are cores.
"""

import ctranslate2

from kerasmt.export.examples.lines import BEGIN, FOLDER, PAD, Export, Ids


def main() -> None:
    export, model = Export(), ctranslate2.Translator(str(FOLDER), intra_threads=1)
    source_pieces, target_pieces = export.source.pieces, export.target.pieces
    target_ids = {piece: id_ for id_, piece in enumerate(target_pieces)}

    def search(source: Ids, forced: Ids, limit: int) -> Ids:
        [result] = model.translate_batch(
            [[source_pieces[id_] for id_ in source]],  # The model adds the end token itself.
            target_prefix=[[target_pieces[id_] for id_ in forced]] if forced else None,
            beam_size=export.decoding["beam"],
            length_penalty=export.decoding["length_penalty"],
            no_repeat_ngram_size=export.decoding["no_repeat_ngram"],
            suppress_sequences=[[target_pieces[PAD]], [target_pieces[BEGIN]]],
            max_input_length=0,
            min_decoding_length=len(forced) + 1,
            max_decoding_length=limit,
        )
        return [target_ids[piece] for piece in result.hypotheses[0]]

    export.answer(search)


if __name__ == "__main__":
    main()
