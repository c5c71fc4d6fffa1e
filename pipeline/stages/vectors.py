"""GloVe vectors of the store's labels and predicates. They belong to the store, not to a video."""

import logging
from pathlib import Path

from ...extractors.embeddings.glove import label_vectors
from ...extractors.errors import ModelError
from ...extractors.runtime.weights import HOW_TO_SUPPLY, hub_file, local_file
from ..runtime import Vocabulary
from ..settings import Settings
from ..stage import Arrays, DerivedStage

log = logging.getLogger(__name__)


class VectorsSettings(Settings):
    file: str | None = None  # GloVe text, plain, .gz or .zip; unset: glove.6B from the hub


class VectorsStage(DerivedStage):
    Settings = VectorsSettings
    is_shared = True
    settings: VectorsSettings
    needs = "frames/index", "objects/labels", "graph/edges"  # the last two index the vocabularies

    def files(self) -> dict[str, Path]:
        return {"file": self._file()}

    def tables(self, vocabulary: Vocabulary) -> Arrays:
        labels, predicates, path = vocabulary["labels"], vocabulary["predicates"], self._file()
        vectors, missing = label_vectors(path, [*labels, *predicates])
        if missing:
            log.warning(
                "%s has no vector for these words, which are left out of their labels (a label"
                " with no other word gets zeros): %s",
                path,
                ", ".join(missing),
            )
        return {"labels": vectors[: len(labels)], "predicates": vectors[len(labels) :]}

    def _file(self) -> Path:
        if self.settings.file is not None:
            return local_file(self.settings.file)
        try:
            return hub_file("stanfordnlp/glove", "glove.6B.zip")
        except ModelError as error:
            advice = "Set `file` to a GloVe text file, such as glove.6B.300d.txt"
            raise ModelError(str(error).replace(HOW_TO_SUPPLY, advice)) from error
