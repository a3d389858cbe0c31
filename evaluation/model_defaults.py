"""Ask transformers what each architecture takes for a size that a config.json leaves out.

pip install transformers && python -m evaluation.model_defaults

This rewrites kernreg's table of them. It downloads nothing, and runs no model's own code.
"""

import json
from contextlib import suppress

import transformers
from transformers.models.auto import modeling_auto

from kernreg.config.models import DEFAULTS
from kernreg.model.architecture import Model
from kernreg.model.sizes import SIZES, TRAITS, Sizes

# Other sizes may be computed from these, and are then no fixed defaults.
BASES = ("hidden_size", "num_attention_heads", "multi_query")
KEYS = SIZES | TRAITS
# In these models the usual keys mean something else, as their weights' shapes show.
MISREAD = {"doge", "inkling_text", "moshi", "recurrent_gemma", "xlstm"}


def read(config):
    """Return the keys that kernreg reads, under their usual names."""
    sizes = Sizes(config.to_dict(), 1, {})
    found = {key: sizes.trait(key) or next(iter(sizes.values(key).values()), None) for key in KEYS}
    found["per_layer_config"] = bool(found["per_layer_config"]) or None
    return {key: value for key, value in found.items() if value is not None}


def variants(text):
    """Yield configs that each change one of the bases, with transformers' reading of them."""
    for base in BASES:
        for name, value in Sizes(text.to_dict(), 1, {}).values(base).items():
            with suppress(Exception):  # A few classes refuse the other value.
                change = {name: not value if isinstance(value, bool) else 2 * value}
                yield base, change, type(text)(**change)


def defaults_of(text):
    """Raise ValueError if transformers computes a size in another way than kernreg does."""
    if text.model_type in MISREAD:
        raise ValueError("its keys have other meanings")
    fixed, changed = read(text), list(variants(text))
    for base, _, config in changed:
        other = read(config)
        fixed = {
            key: value for key, value in fixed.items() if key == base or other.get(key) == value
        }
    for _, change, config in changed:
        ours = Model.of("", {"model_type": "this", **change}, 1, {"this": fixed})
        theirs = Model.of("", config.to_dict())
        if ours.parts != theirs.parts and not theirs.unreadable:
            raise ValueError(f"with {change}, it is read otherwise")
    return fixed


def main():
    transformers.logging.set_verbosity_error()
    model_types = {
        *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        *modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    }
    table = {}
    for model_type in sorted(model_types):
        try:
            text = transformers.AutoConfig.for_model(model_type).get_text_config(decoder=True)
            table[text.model_type] = defaults_of(type(text)())
            if text.model_type != model_type:
                table[model_type] = defaults_of(text)
        except Exception as error:
            print(f"{model_type} is left out: {str(error).strip()[:80]!r}")
    rows = ",\n".join(f'"{name}": {json.dumps(row)}' for name, row in sorted(table.items()))
    head = f'"transformers": "{transformers.__version__}", "model_types"'
    DEFAULTS.write_text(f"{{{head}: {{\n{rows}\n}}}}\n")
    print(f"{len(table)} architectures are in {DEFAULTS}")


if __name__ == "__main__":
    main()
