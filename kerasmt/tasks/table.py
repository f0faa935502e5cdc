"""The class of each task. `kerasmt.config.tasks` has what is known without TensorFlow."""

from kerasmt.tasks.classification import ClassificationTask
from kerasmt.tasks.language_model import LanguageModelTask
from kerasmt.tasks.quality import QualityTask
from kerasmt.tasks.task import Task
from kerasmt.tasks.translation import TranslationTask

TASK_CLASSES: dict[str, type[Task]] = {
    "translation": TranslationTask,
    "lm": LanguageModelTask,
    "classification": ClassificationTask,
    "quality": QualityTask,
}
