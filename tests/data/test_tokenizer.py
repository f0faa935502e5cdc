import io

import pytest
import sentencepiece
from hypothesis import example, given
from hypothesis import strategies as st

from kerasmt.config.data import TokenizerConfig
from kerasmt.data.parallel.demo import demo_pairs
from kerasmt.data.tokenization.tokenizer import Tokenizer
from kerasmt.data.tokenization.tokens import BEGIN, END, PAD, SPECIAL_PIECES, UNKNOWN
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.errors import UserError
from tests.data.samples import seeded

TEXTS = [text for pair in demo_pairs(100) for text in pair] + ["<s> </s> <pad> <tag:de>"] * 20


@pytest.fixture(scope="module", params=["bpe", "unigram", "character"])
def tokenizer(request):
    return Tokenizer.learn(TEXTS, TokenizerConfig(kind=request.param))


@seeded
@given(text=st.text() | st.text(" ▁\ufdd0\ufdd1a\t\n"))
@example(text="  m² ， ﬁ <s></s><pad><unk> <0x41> <tag:de> ▁ ⁇ \x00 ")
def test_text_survives_and_plain_sentencepiece_agrees(tokenizer, text):
    [ids] = tokenizer.encode([text])
    assert tokenizer.decode([[BEGIN, *ids, END, PAD]]) == [text]
    assert not {PAD, UNKNOWN, BEGIN, END} & set(ids)
    plain = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.model)
    assert (plain.encode(text), plain.decode(ids)) == (ids, text)


@pytest.mark.parametrize("kind", ["bpe", "unigram", "word", "character"])
def test_learning_is_repeatable_and_needs_little_text(kind):
    first, second = (Tokenizer.learn(TEXTS, TokenizerConfig(kind=kind)) for _ in range(2))
    assert first.model == second.model
    assert tuple(first.pieces[:4]) == SPECIAL_PIECES
    tiny = Tokenizer.learn(["a"], TokenizerConfig(kind=kind))
    assert tiny.decode(tiny.encode(["a"])) == ["a"]


def test_a_word_tokenizer_has_a_token_for_each_word():
    words = Tokenizer.learn(TEXTS, TokenizerConfig(kind="word"))
    [ids] = words.encode(["the hungry aardvark"])
    assert [words.pieces[id_] for id_ in ids] == ["▁the", "▁hungry", "<unk>"]


@pytest.mark.parametrize("kind", ["bpe", "unigram", "character"])
def test_an_alphabet_may_be_larger_than_the_vocabulary(kind):
    texts = ["".join(chr(0x4E00 + (i * 7 + j) % 900) for j in range(20)) for i in range(200)]
    tokenizer = Tokenizer.learn(texts, TokenizerConfig(kind=kind, vocabulary_size=300))
    assert len(tokenizer) <= 300
    assert tokenizer.decode(tokenizer.encode(texts)) == texts


@pytest.mark.parametrize(
    "options", [{}, {"bos_id": -1, "eos_id": 0, "unk_id": 9, "unk_piece": "[UNK]"}]
)
def test_an_own_model_splits_as_before_with_the_fixed_ids(options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_writer=model, vocab_size=90, minloglevel=2, **options
    )
    own = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    adopted = Tokenizer.adopt(model.getvalue(), "own.model")
    assert tuple(adopted.pieces[:4]) == SPECIAL_PIECES
    [ids] = adopted.encode([TEXTS[1]])
    assert [adopted.pieces[id_] for id_ in ids] == own.encode(TEXTS[1], out_type=str)
    assert adopted.decode([[BEGIN, *ids, END, PAD]]) == [TEXTS[1]]
    assert UNKNOWN in adopted.encode(["語"])[0]


@pytest.mark.parametrize("content", [b"", b"<unk>\t0\n"])
def test_a_file_that_is_no_model_is_refused(content):
    with pytest.raises(UserError, match=r"own\.vocab is not a SentencePiece model"):
        Tokenizer.adopt(content, "own.vocab")


def test_a_tag_comes_first_and_no_text_can_spell_it(tokenizer):
    vocabulary = Vocabulary(tokenizer, tags={"de": ("en", "de"), "fr": ()}, untagged=False)
    [[tag, *rest]] = vocabulary.encode_source(["<tag:de>"], "de")
    assert vocabulary.source.pieces[tag] == "<tag:de>"
    assert tag not in rest
    assert vocabulary.target.decode([[tag, *rest]]) == ["<tag:de>"]
    for wrong in ("it", None):
        with pytest.raises(UserError, match="--tag with one of: de, fr"):
            vocabulary.encode_source(["Hi."], wrong)


@pytest.mark.parametrize("joint", [True, False])
def test_a_vocabulary_is_the_same_after_saving(tmp_path, joint):
    bare = Vocabulary.learn(TEXTS[::2], TEXTS[1::2], TokenizerConfig(joint=joint))
    saved = Vocabulary(bare.source, bare.target, languages=("en", "de"), tags={"x": ()}, nfc=True)
    saved.save(tmp_path)
    loaded = Vocabulary.load(tmp_path)
    assert (loaded.joint, loaded.languages, loaded.tags) == (joint, ("en", "de"), ("x",))
    assert (loaded.source is loaded.target) == joint
    assert loaded.fingerprint() == saved.fingerprint()
    assert loaded.encode_source(["Ko\u0308nig"], "x") == saved.encode_source(["König"], "x")
    next(tmp_path.glob("*.model")).write_bytes(b"")
    with pytest.raises(UserError, match="damaged"):
        Vocabulary.load(tmp_path)
