"""`diffreplay classify`: the class of each of some picture files, by a model folder."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from diffreplay.classify.answers import Answers, Row
from diffreplay.classify.classifier import Classifier
from diffreplay.classify.files import NamedFile, picture_files
from diffreplay.classify.inputs import as_pictures
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.progress import Progress


def classify(
    folder: str | Path, pictures: str | Path | Sequence[str | Path], *, device: str = "auto", top: int = 1
) -> Answers:
    """Name the class of each picture, by a model folder. `pictures` are files or folders, which are searched.

    The table has the `top` likeliest classes. To ask often, or of pictures in memory, use `Classifier`.
    """
    names = list(as_pictures(pictures))
    if not all(isinstance(name, str | Path) for name in names):
        raise DiffreplayError("classify takes files and folders. For a picture in memory, use Classifier(folder).")
    files = picture_files(map(str, names))
    progress = Progress("picture", len(files))
    rows = []
    for row in rows_for(Classifier(folder, device=device), files, top):
        rows.append(row)
        progress.report(len(rows))
    return Answers.of(rows)


def rows_for(classifier: Classifier, files: Iterable[NamedFile], top: int) -> Iterator[Row]:
    """Yield each file's row as soon as it is known."""
    # The classifier reads ahead in a thread of its own, so a file waits here for its answer.
    waiting = deque[NamedFile]()

    def paths() -> Iterator[Path]:
        for file in files:
            waiting.append(file)
            yield file[0]

    classes = set(classifier.classes)
    for answer in classifier.answers(paths()):
        path, folder_names = waiting.popleft()
        yield Row(
            file=_as_text(str(path)),
            likeliest=list(answer.chances.items())[: max(top, 1)],
            familiar=answer.familiar,
            problem=answer.problem and _as_text(answer.problem),
            truth=next((name for name in folder_names if name in classes), None),
        )


def _as_text(name: str) -> str:
    """Spell out the bytes of a file's name that are not UTF-8, which a table cannot hold."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
