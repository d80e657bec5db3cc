"""Drives level-based foraging (`lbforaging`) and the robot warehouse (`rware`).

Both report their time limit as a termination, and draw only in a window of OpenGL. These drivers
truncate instead, and draw with Pillow, so that videos need no display.
"""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from algatross.environments.adapters.gymnasium_worlds import GymnasiumTeamWorld
from algatross.environments.adapters.worlds import Agent, StepResult

_CELL = 96  # Pictures are drawn at twice their final size, for smooth edges.


class _Board:
    """A picture of a grid, in which places are given as a row and a column."""

    def __init__(self, rows: int, columns: int) -> None:
        self._picture = Image.new("RGB", (columns * _CELL, rows * _CELL), "white")
        self._pen = ImageDraw.Draw(self._picture)
        for row, column in np.ndindex(rows, columns):
            self._pen.rectangle(self._find_box(row, column, 1), outline="lightgrey", width=2)

    def square(self, row: float, column: float, size: float, colour: str) -> None:
        self._pen.rectangle(self._find_box(row, column, size), colour)

    def disc(self, row: float, column: float, size: float, colour: str) -> None:
        self._pen.ellipse(self._find_box(row, column, size), colour)

    def number(self, row: int, column: int, value: int) -> None:
        font, centre = ImageFont.load_default(_CELL / 2), self._find_box(row, column, 0)[:2]
        self._pen.text(centre, str(value), "white", font, "mm")

    def finish(self) -> NDArray[np.uint8]:
        return np.asarray(self._picture.reduce(2))

    @staticmethod
    def _find_box(row: float, column: float, size: float) -> tuple[float, float, float, float]:
        x, y, half = (column + 0.5) * _CELL, (row + 0.5) * _CELL, size * _CELL / 2
        return x - half, y - half, x + half, y + half


class _GridWorld(GymnasiumTeamWorld):
    def step(self, actions: dict[Agent, Any]) -> StepResult:
        result = super().step(actions)
        if result.done and self._is_out_of_time():
            result.ended = dict.fromkeys(result.ended, False)
        return result

    @abstractmethod
    def _is_out_of_time(self) -> bool:
        """Return whether the episode has ended only because of its time limit."""


class ForagingWorld(_GridWorld):
    """Drives level-based foraging."""

    def reset(self, seed: int) -> StepResult:
        # The package keeps new players off the cells where those of the last episode stopped.
        for player in self.env.unwrapped.players:
            player.position = None
        return super().reset(seed)

    def declared_time_limit(self) -> int | None:
        return super().declared_time_limit() or self.env.unwrapped._max_episode_steps

    def render(self) -> NDArray[np.uint8]:
        game = self.env.unwrapped
        board = _Board(*game.field.shape)
        for row, column in np.argwhere(game.field).tolist():
            board.disc(row, column, 0.8, "firebrick")
            board.number(row, column, game.field[row, column])
        for player in game.players:
            row, column = player.position
            board.square(row, column, 0.8, "steelblue")
            board.number(row, column, player.level)
        return board.finish()

    def _is_out_of_time(self) -> bool:
        game = self.env.unwrapped
        return game.current_step >= game._max_episode_steps and bool(game.field.any())


class WarehouseWorld(_GridWorld):
    """Drives the robot warehouse."""

    def declared_time_limit(self) -> int | None:
        return super().declared_time_limit() or self.env.unwrapped.max_steps

    def render(self) -> NDArray[np.uint8]:
        game = self.env.unwrapped
        board = _Board(*game.grid_size)
        for column, row in game.goals:
            board.square(row, column, 1, "dimgrey")
        for shelf in game.shelfs:
            board.square(
                shelf.y, shelf.x, 0.9, "teal" if shelf in game.request_queue else "thistle"
            )
        for robot in game.agents:
            down, right = {"UP": (-1, 0), "DOWN": (1, 0), "LEFT": (0, -1), "RIGHT": (0, 1)}[
                robot.dir.name
            ]
            board.disc(robot.y, robot.x, 0.7, "firebrick" if robot.carrying_shelf else "darkorange")
            board.disc(robot.y + down / 5, robot.x + right / 5, 0.2, "black")
        return board.finish()

    def _is_out_of_time(self) -> bool:
        game = self.env.unwrapped
        return bool(game.max_steps) and game._cur_steps >= game.max_steps


def find_team_driver(env: Any) -> type[GymnasiumTeamWorld]:
    """Return the driver for a Gymnasium environment with several agents."""
    drivers = {"lbforaging": ForagingWorld, "rware": WarehouseWorld}
    return drivers.get(type(env.unwrapped).__module__.partition(".")[0], GymnasiumTeamWorld)
