"""A progress bar on standard error, shown only on a terminal and only for a job long enough to need one."""

import sys
import time

# Rich takes 30 ms to import, which a quick job should not pay.
QUIET_SECONDS = 0.4


class ProgressBar:
    def __init__(self) -> None:
        self.created = time.monotonic()
        self.stage: str | None = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self.created < QUIET_SECONDS:
            return
        if self.stage is None:
            self._open()
        if stage != self.stage:
            self.stage = stage
            for task in self.display.task_ids:
                self.display.remove_task(task)
            self.task = self.display.add_task(stage, total=total or None)
        self.display.update(self.task, completed=done, total=total or None, refresh=True)

    def _open(self) -> None:
        from rich import progress
        from rich.console import Console

        self.display = progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        )
        self.display.start()
        _showing.append(self)

    def close(self) -> None:
        self.display.stop()
        self.stage = None


_showing: list[ProgressBar] = []


def progress_bar() -> ProgressBar | None:
    return ProgressBar() if sys.stderr.isatty() else None


def clear_progress() -> None:
    while _showing:
        _showing.pop().close()
