import asyncio
import time
from contextlib import closing

import pytest
from textual.events import Key

from dse.explore.app import Explorer
from dse.explore.driver import Driver
from dse.study.resuming import gather_resumed
from dse.study.targets import load_space

PATIENCE_S = 60


class User:
    """Presses keys and reads the screen."""

    def __init__(self, pilot, driver):
        self.pilot, self.driver, self.app = pilot, driver, pilot.app
        self.store = driver.session.store

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def words(self):
        """The screen without its line breaks and frames."""
        return " ".join(self.screen.replace("│", " ").split())

    async def press(self, *keys):
        await self.pilot.press(*keys)

    def type_ahead(self, characters):
        """All at once, where the pilot would wait for the screen after each."""
        for character in characters:
            self.app.post_message(Key({"/": "slash", "\r": "enter"}.get(character, character), character))

    async def answer(self, key, typed):
        """Opens a prompt, and pastes over what it offers."""
        await self.press(key)
        await self.retype(typed)

    async def retype(self, typed):
        self.app.screen.query_one("Input").value = typed
        await self.press("enter")

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline and self.app.is_running, self.screen
            await asyncio.sleep(0.02)

    async def sees(self, words):
        await self.until(lambda: words in self.words)

    async def rests(self):
        await self.until(lambda: self.driver.is_idle and not self.driver.mail)
        await self.pilot.pause()


@pytest.fixture
def explore(folder):
    """Runs a script in a session, and returns what the script does."""

    def run(target, script, size=(100, 30), **given):
        named, options = gather_resumed(str(target), given, lambda event: None)

        async def session():
            with closing(Driver(load_space(named), options)) as driver:
                async with Explorer(driver).run_test(size=size) as pilot:
                    return await script(User(pilot, driver))

        return asyncio.run(session())

    return run
