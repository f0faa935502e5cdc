"""Small encoders that `transformers` makes and saves, with every weight random."""

import string

import tokenizers
import torch
import transformers

KINDS = ("bert", "distilbert", "roberta", "xlm-roberta")
_BERT_SIZES = {
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 12,
}
_DISTILBERT_SIZES = {"dim": 8, "n_layers": 2, "n_heads": 2, "hidden_dim": 12}


def save_encoder(folder, kind, head=transformers.AutoModel, **fields):
    """Write a model and a tokenizer of letters, and return the model without its head."""
    tokenizer = _letters(roberta="roberta" in kind)
    sizes = _DISTILBERT_SIZES if kind == "distilbert" else _BERT_SIZES
    sizes = sizes | {"vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 32}
    model = head.from_config(transformers.AutoConfig.for_model(kind, **sizes | fields))
    torch.manual_seed(0)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.7)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model.base_model.eval()


def _letters(roberta):
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [*special, *string.ascii_lowercase, *(f"##{one}" for one in string.ascii_lowercase)]
    ids = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids, unk_token="<unk>"))
    tokenizer.add_special_tokens(special)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    processors = tokenizers.processors
    frame = processors.RobertaProcessing if roberta else processors.BertProcessing
    tokenizer.post_processor = frame(("</s>", 2), ("<s>", 0))
    return tokenizer
