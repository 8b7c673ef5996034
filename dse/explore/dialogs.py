"""What opens over the main screen. Each takes Rich text, never a string that could be read as markup."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Log, Static

from dse.explore.driver import explain
from dse.explore.keys import CURSOR_STYLE, key_bar
from dse.report.console import printable, text
from dse.report.live import line
from dse.space.errors import InputError


class Dialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "close", priority=True)]
    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 50%; }
    Dialog > Vertical {
        width: 100%; max-width: 110; height: auto; max-height: 100%;
        border: round $primary; border-title-color: $foreground; border-subtitle-color: $foreground;
        background: $surface; padding: 0 1;
    }
    Dialog VerticalScroll { height: auto; max-height: 100%; scrollbar-size-vertical: 1; }
    Dialog Static { height: auto; }
    """

    def __init__(self, title: str, keys: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self._title, self._keys = title, keys

    def frame(self) -> Vertical:
        frame = Vertical()
        frame.border_title, frame.border_subtitle = line(self._title, "bold"), key_bar(self._keys, 200)
        return frame

    def action_close(self) -> None:
        """Keys that come faster than frames may close it twice."""
        if self.app.screen is self:
            self.app.pop_screen()


class Sheet(Dialog):
    """Something to read."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "close", priority=True)]

    def __init__(self, title: str, content: RenderableType) -> None:
        super().__init__(title, [("↑↓", "scroll"), ("esc", "close")])
        self._content = content

    def compose(self) -> ComposeResult:
        with self.frame(), VerticalScroll():
            yield Static(self._content)


class Question(NamedTuple):
    """An answer that needs a second Enter, on the same text, to go ahead with `action`."""

    shown: Text
    action: Callable[[], object]


class Prompt(Dialog):
    """One line of input. If `accept` raises or asks a question, it stays open for another try."""

    DEFAULT_CSS = """
    Prompt { align: center bottom; background: $background 20%; }
    Prompt > Vertical { max-width: 100%; }
    Prompt Input { background: $panel; }
    """

    def __init__(
        self, title: str, hint: Text, accept: Callable[[str], Question | None], value: str = ""
    ) -> None:
        super().__init__(title, [("enter", "accept"), ("esc", "cancel")])
        self._hint, self._accept = hint, accept
        self._input = Input(printable(value), compact=True)
        self._input.cursor_blink = False
        self._answer = Static(hint)
        self._asked: tuple[str, Question] | None = None

    def compose(self) -> ComposeResult:
        with self.frame():
            yield self._input
            yield self._answer

    def on_mount(self) -> None:
        self.set_focus(self._input)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._asked and self._asked[0] != event.value:
            self._asked = None
            self._answer.update(self._hint)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self.app.screen is not self:
            return
        try:
            if self._asked and self._asked[0] == event.value:
                self._asked[1].action()
            elif (question := self._accept(event.value.strip())) is not None:
                self._asked = event.value, question
                self._answer.update(question.shown)
                return
        except Exception as error:
            self._answer.update(text(explain(error), "bold red"))
            return
        self.action_close()


class Menu(Dialog):
    """One of several lines."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,left", "move(-1)", priority=True),
        Binding("down,right", "move(1)", priority=True),
        Binding("enter", "choose", priority=True),
    ]

    def __init__(
        self, title: str, heading: Text, options: Sequence[Text], place: int, choose: Callable[[int], object]
    ) -> None:
        super().__init__(title, [("↑↓", "move"), ("enter", "choose"), ("esc", "close")])
        self._heading, self._options, self._place, self._choose = heading, options, place, choose
        self._list = Static()

    def compose(self) -> ComposeResult:
        with self.frame():
            yield Static(self._heading)
            yield self._list

    def on_mount(self) -> None:
        self.action_move(0)

    def action_move(self, rows: int) -> None:
        self._place = max(0, min(len(self._options) - 1, self._place + rows))
        lines = [Text("› " if at == self._place else "  ") + one for at, one in enumerate(self._options)]
        lines[self._place].stylize(CURSOR_STYLE)
        room = max(1, self.app.size.height - 4 - len(self._heading.split()))
        self._list.update(Text("\n").join(lines[max(0, self._place - room + 1) :][:room]))

    def action_choose(self) -> None:
        if self.app.screen is self:
            self.action_close()
            self._choose(self._place)


class Pager(Dialog):
    """A long text, such as assembly, in which one can search."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("slash", "find", priority=True), Binding("n", "next")]
    DEFAULT_CSS = """
    Pager > Vertical { height: 100%; }
    Pager Log { background: $surface; scrollbar-size: 1 1; overflow: auto auto; }
    """

    def __init__(self, title: str, content: str) -> None:
        super().__init__(title, [("↑↓", "scroll"), ("/", "find"), ("n", "next"), ("esc", "close")])
        self._lines = printable(content).expandtabs().split("\n")
        self._page = Log(auto_scroll=False)
        self._page.highlighter = self._marked  # type: ignore[assignment]
        self._page.highlight = True
        self._sought, self._found = "", -1

    def compose(self) -> ComposeResult:
        with self.frame():
            yield self._page

    def on_mount(self) -> None:
        self._page.write("\n".join(self._lines))

    async def action_find(self) -> None:
        await self.app.push_screen(
            Prompt("Find", text("Any text, such as vfmadd or mma.", "dim"), self._seek)
        )

    def action_next(self) -> None:
        places = [place for place, one in enumerate(self._lines) if self._sought and self._sought in one]
        if places:
            self._found = next((place for place in places if place > self._found), places[0])
            self._page.scroll_to(y=max(0, self._found - 2), animate=False)
            tally = f"{self._title}: {self._sought}, {places.index(self._found) + 1} of {len(places):,}"
            self.query_one(Vertical).border_title = line(tally, "bold")

    def _seek(self, sought: str) -> None:
        if not any(sought in one for one in self._lines):
            raise InputError(f'no line holds "{sought}"')
        self._sought, self._found = sought, int(self._page.scroll_y) - 1
        self._page.notify_style_update()  # it keeps the lines that it has drawn
        self._page.refresh()
        self.action_next()

    def _marked(self, one: Text) -> Text:
        one.highlight_regex(r"^\S.*:$", "bold cyan")
        one.highlight_regex(r"^ +[0-9a-f]+:|(//|#).*", "dim")
        one.highlight_words([self._sought] if self._sought else [], "reverse")
        return one
