"""A published model's settings. Each is read, or known to do no harm, or refused by name."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kerasmt.data.tokenization.tokens import BEGIN, END, PAD
from kerasmt.errors import UserError
from kerasmt.models.pretrained.hub import SETTINGS, Repository

GENERATION = "generation_config.json"

# Names for the library's own use, other tasks' heads, initialisation, and kinds of dropout that
# have no effect on a translation.
_HARMLESS = """
architectures attn_implementation chunk_size_feed_forward dtype finetuning_task id2label label2id
gradient_checkpointing model_type name_or_path num_labels problem_type return_dict tf_legacy_loss
tokenizer_class torch_dtype torchscript transformers_version use_bfloat16 use_cache xla_device
output_attentions output_hidden_states output_past task_specific_params sep_token_id
classif_dropout classifier_dropout init_std initializer_factor
activation_dropout attention_dropout decoder_layerdrop encoder_layerdrop
"""
_FIXED = {
    "is_encoder_decoder": True,
    "is_decoder": False,
    "add_cross_attention": False,
    "tie_encoder_decoder": False,
    "pruned_heads": {},
}
# kerasmt has its own limits on length, and its own rule for when a search ends.
_HARMLESS_IN_GENERATION = """
bos_token_id cache_implementation early_stopping forced_eos_token_id max_length
max_new_tokens num_return_sequences output_scores pad_token_id remove_invalid_values
renormalize_logits return_dict_in_generate
"""
_FIXED_IN_GENERATION: dict[str, Any] = {
    **dict.fromkeys(["repetition_penalty", "encoder_repetition_penalty", "typical_p"], 1),
    **dict.fromkeys(["min_length", "encoder_no_repeat_ngram_size"], 0),
    **dict.fromkeys(["diversity_penalty", "epsilon_cutoff", "eta_cutoff"], 0),
    "num_beam_groups": 1,
}
_SEARCH = {"num_beams": "beam", "length_penalty": "length_penalty"}
_SEARCH |= {"no_repeat_ngram_size": "no_repeat_ngram", "do_sample": "sample"}
_SAMPLING = ("temperature", "top_k", "top_p")


class PublishedSettings:
    """The fields of `config.json`, and over them those of `generation_config.json`."""

    def __init__(self, repository: Repository) -> None:
        self.name = repository.name
        self._values: dict[str, Any] = {}
        self._files: dict[str, str] = {}
        generation = repository.optional_json(GENERATION)
        for file, values in {SETTINGS: repository.json(SETTINGS), GENERATION: generation}.items():
            stated = {field: value for field, value in values.items() if value is not None}
            self._values |= stated
            self._files |= dict.fromkeys(stated, file)
        self._read = {*_HARMLESS.split(), *_HARMLESS_IN_GENERATION.split()}

    def get(self, field: str, default: Any = None) -> Any:
        """A field's value. Give the default that `transformers` has."""
        self._read.add(field)
        return self._values.get(field, default)

    def choose(self, field: str, default: str, choices: Mapping[str, Any]) -> Any:
        """What `choices` has for a field's value."""
        value = self.get(field, default)
        if not isinstance(value, str) or value not in choices:
            raise self.refusal(field, f"It has {', '.join(choices)}.")
        return choices[value]

    def require(self, values: Mapping[str, Any]) -> None:
        """Refuse fields that are stated with other values than these."""
        for field, value in values.items():
            if self.get(field, value) != value:
                raise self.refusal(field, f"It needs {json.dumps(value)} there.")

    def require_tokens(self, ids: Sequence[int]) -> None:
        """Refuse rules for tokens that are not our search's. `ids` has theirs for each of ours."""
        if self.get("eos_token_id", ids[END]) not in (ids[END], [ids[END]]):
            raise self.refusal("eos_token_id", f"The tokenizer ends a text with {ids[END]}.")
        if any(one not in ([ids[PAD]], [ids[BEGIN]]) for one in self.get("bad_words_ids", [])):
            raise self.refusal("bad_words_ids", "It bans only padding and the start token.")
        if self.get("min_new_tokens", 0) not in (0, 1, 1 + ("forced_bos_token_id" in self._values)):
            raise self.refusal("min_new_tokens", "It ends a translation after one token or more.")

    def allow(self, fields: Iterable[str]) -> None:
        """Accept fields with any value."""
        self._read.update(fields)

    def decoding(self) -> dict[str, Any]:
        """The search that the model asks for, in the names of `DecodingConfig`."""
        self.allow(_SAMPLING)
        names = _SEARCH | {name: name for name in _SAMPLING if self.get("do_sample")}
        stated = {ours: self.get(theirs) for theirs, ours in names.items()}
        return {name: value for name, value in stated.items() if value is not None}

    def refuse_the_rest(self) -> None:
        """Call this last. A field that nothing has read might change what the model computes."""
        self.require(_FIXED | _FIXED_IN_GENERATION)
        for field in self._values:
            if field not in self._read and not field.startswith("_"):
                remedy = "If the model works without it, remove it from a copy of the folder."
                raise self.refusal(field, remedy)

    def refusal(self, field: str, remedy: str) -> UserError:
        value = json.dumps(self._values.get(field))[:80]
        return UserError(
            f"{self._files.get(field, SETTINGS)} of {self.name} sets {field} to {value}, "
            f"which kerasmt does not implement. {remedy}"
        )
