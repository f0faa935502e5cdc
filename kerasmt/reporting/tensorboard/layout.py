"""The layout of TensorBoard's Custom Scalars dashboard."""

import re
from collections.abc import Collection, Mapping, Sequence

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2, summary

from kerasmt.reporting.figures import tag_of, title_of

_PROCESS_CHARTS = {
    "Optimizer": {
        "learning rate": ["learning_rate"],
        "gradient norm before clipping": ["gradient_norm"],
        "skipped steps": ["skipped_steps"],
    },
    "Speed": {
        "tokens a second": ["tokens_per_second"],
        "seconds waiting for data against seconds in the step": ["data_seconds", "step_seconds"],
        "padding share": ["padding_share"],
        "source and target tokens seen": ["source_tokens", "target_tokens"],
    },
    "System": {
        "host and GPU memory, GB": ["host_memory_gb", "gpu_memory_gb"],
        "GPU load": ["gpu_load"],
    },
}


def layout_for(tags: Collection[str]) -> Summary:
    """Charts for the tags that a run has, so that none is empty.

    A chart is the same whichever of its lines a run has, so TensorBoard merges those of all runs.
    """
    metrics = sorted({found[1] for tag in tags if (found := re.match("metrics/(.+)/", tag))})
    categories = {
        "Training against validation": {
            title_of(name): [tag_of(name, "train"), tag_of(name, "valid")]
            for name in ("loss", *metrics)
        }
    }
    for category, charts in _PROCESS_CHARTS.items():
        categories[category] = {
            title: [tag_of(name, "train") for name in names] for title, names in charts.items()
        }
    built = (_category(title, charts, tags) for title, charts in categories.items())
    layout = layout_pb2.Layout(category=[category for category in built if category.chart])
    # `pb` answers with TensorFlow's copy of the Summary class.
    return Summary.FromString(summary.pb(layout).SerializeToString())


def _category(
    title: str, charts: Mapping[str, Sequence[str]], tags: Collection[str]
) -> layout_pb2.Category:
    category = layout_pb2.Category(title=title)
    for chart, lines in charts.items():
        if any(line in tags for line in lines):
            patterns = [re.escape(line) + "$" for line in lines]
            category.chart.add(title=chart, multiline={"tag": patterns})
    return category
