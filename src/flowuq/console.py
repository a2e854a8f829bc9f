"""What users see in the terminal: notes and progress on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

# Markup is off so that names from users' files stay text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(message: str) -> None:
    console.print(message)


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a bar, or one line in a log. Yields a function that takes the amount done so far."""
    if not console.is_terminal:
        note(f"{description} ...")
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def reported(work: str) -> Iterator[None]:
    """For work that follows a saved result: if it fails, say so and go on."""
    try:
        yield
    except Exception as error:
        note(f"{work} failed, but the results are saved. {type(error).__name__}: {error}")
