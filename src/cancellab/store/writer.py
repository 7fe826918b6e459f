"""Write one experiment's part of a run, once."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cancellab import paths
from cancellab.errors import BadInput, CannotMeasure
from cancellab.store import manifest
from cancellab.store.manifest import ExperimentRecord
from cancellab.store.tables import JOURNAL, SCHEMAS, from_journal

Rows = Sequence[Sequence[Any]]


def check_writable(folder: Path, experiments: Iterable[str]) -> None:
    paths.check_writable(folder)
    stored = manifest.read_manifest(folder).experiments if (folder / manifest.FILE_NAME).exists() else {}
    for name in experiments:
        if name in stored or (folder / name).exists():
            raise BadInput(f"{folder} already holds {name}, and a run is never overwritten. Use another folder.")


class ExperimentWriter:
    """Each trial goes to a journal as it ends, where it survives `kill -9`. Closing makes the Parquet."""

    def __init__(self, run_folder: Path, name: str, record: ExperimentRecord) -> None:
        self.trials_written = 0
        self.polls_written: Counter[str] = Counter()
        self._run_folder, self._name, self._record = run_folder, name, record
        self._journal = run_folder / name / JOURNAL
        with self._writing(), manifest.editing(run_folder) as stored:
            check_writable(run_folder, [name])  # again, under the lock
            self._journal.parent.mkdir()
            self._journal.touch()
            stored.experiments[name] = record

    def note_subject(self, name: str, versions: dict[str, str]) -> None:
        if name not in self._record.subjects:
            self._record.subjects[name] = versions
            self._save_record()

    def add(self, trial: dict[str, Any], events: Rows, samples: Rows, polls: Rows) -> None:
        row = [trial[column] for column in SCHEMAS["trials"].names]
        line = json.dumps({"trials": [row], "events": events, "samples": samples, "polls": polls})
        with self._writing(), self._journal.open("a") as journal:
            journal.write(line + "\n")
        self.trials_written += 1
        self.polls_written[trial["observer"]] += len(polls)

    def close(self) -> None:
        with self._writing():
            if not self.trials_written:
                return self._withdraw()
            tables = from_journal(self._journal)
            self._record.samples = len(tables["samples"])
            for name, table in tables.items():
                _write_parquet(table, self._journal.with_name(f"{name}.parquet"))
            if self.trials_written == self._record.planned_trials:
                self._record.status = "finished"
            self._save_record()
            self._journal.unlink()  # last: while it exists, readers trust it and not the Parquet

    def _withdraw(self) -> None:
        """With nothing to keep, leave the name free for another try."""
        with manifest.editing(self._run_folder) as stored:
            del stored.experiments[self._name]
            if self._name not in stored.expected:
                stored.expected.append(self._name)
        self._journal.unlink()
        self._journal.parent.rmdir()

    def _save_record(self) -> None:
        with self._writing(), manifest.editing(self._run_folder) as stored:
            stored.experiments[self._name] = self._record

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CannotMeasure(f"cannot write to {self._run_folder}: {error.strerror or error}.") from None


def _write_parquet(table: pa.Table, path: Path) -> None:
    numbers = [field.name for field in table.schema if pa.types.is_integer(field.type)]
    with path.open("wb") as file:
        pq.write_table(
            table,
            file,
            compression="zstd",
            use_dictionary=[name for name in table.column_names if name not in numbers],
            column_encoding=dict.fromkeys(numbers, "DELTA_BINARY_PACKED"),
            write_page_checksum=True,
        )
        file.flush()
        os.fsync(file.fileno())  # the journal is about to go
