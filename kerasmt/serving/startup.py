"""From the command's settings to models that are ready to answer."""

import logging
from collections.abc import Sequence

from kerasmt.api.engines import engine_for
from kerasmt.api.translator import Translator
from kerasmt.config.serving import ServeConfig
from kerasmt.errors import UserError
from kerasmt.models.folder import ModelFolder
from kerasmt.serving.pairs import Direction, Pairs, directions_of, regional_codes

# The first search and the first alignment take seconds, which no client should have to wait.
_WARM_UP = ["A <b>small</b> test."]

logger = logging.getLogger("kerasmt")


def load_pairs(config: ServeConfig) -> Pairs:
    """Check all the models, and only then load them."""
    plan = [_directions(config, index) for index in range(len(config.model))]
    _refuse_needless(config.model, plan)
    if config.glossary or config.memory:
        if len(plan[0]) > 1:
            raise UserError(
                f"--glossary and --memory are for one pair of languages, but {config.model[0]} "
                f"has {len(plan[0]):,}. Choose one with --languages SOURCE TARGET."
            )
        if len(plan) > 1:
            logger.info("--glossary and --memory apply to %s to %s.", *plan[0][0].languages)
    return Pairs([(_load(config, index, found[0]), found) for index, found in enumerate(plan)])


def _directions(config: ServeConfig, index: int) -> list[Direction]:
    model = config.model[index]
    folder = ModelFolder.open(model, config.checkpoint, config.average, "translation")
    folder.config.decoding.with_options(config.decoding_options())  # Refuses a wrong one.
    languages, tag = (config.languages, config.tag) if index == 0 else ((), None)
    if found := directions_of(folder.vocabulary, languages, tag):
        return found
    if languages:
        raise UserError(f"{model} has no tag for {' to '.join(languages)}. Correct --languages.")
    raise UserError(
        f"{model} does not name its languages. Give it as the first MODEL, "
        "with --languages SOURCE TARGET."
    )


def _refuse_needless(models: Sequence[str], plan: Sequence[Sequence[Direction]]) -> None:
    served: set[tuple[str, ...]] = set()
    for model, directions in zip(models, plan, strict=True):
        own = {regional_codes(direction.languages) for direction in directions}
        if own <= served:
            raise UserError(
                f"{model} would never be used, since an earlier MODEL serves its languages. "
                "Leave it out, or serve it on another --port."
            )
        served |= own


def _load(config: ServeConfig, index: int, direction: Direction) -> Translator:
    text_options = config.text_options()
    if index:
        text_options |= {"glossary": None, "memory": ()}
    choice = config.model[index], config.checkpoint, config.average
    translator = Translator.load(
        *choice,
        # One flag serves all the models, of which only some may need it.
        model_class=ModelFolder.open(*choice).config.model_class and config.model_class,
        languages=direction.languages if direction.told else None,
        tag=direction.tag,
        engine=engine_for(config.engine, config.sample),
        quantization=config.quantization,
        **text_options,
    )
    translator.config = translator.config.with_options(config.decoding_options())
    translator.results(_WARM_UP, tag=direction.tag)
    return translator
