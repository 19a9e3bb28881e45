"""A small env whose infos are worth looking at."""

import gymnasium as gym
import numpy as np


class Rover(gym.Env):
    """Drive to a parking spot 6 to 14 m ahead and stop there, on a battery that runs down.

    The actions are reverse, coast and forward. The rover is parked once it is within 0.6 m of the
    spot and slower than 0.4 m/s. A flat battery ends the episode, and so does the time limit.
    """

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = gym.spaces.Discrete(3)
    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, config=None):
        self.time_limit = (config or {}).get("time_limit", 120)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.distance = float(self.np_random.uniform(6, 14))
        self.speed, self.battery, self.steps = 0.0, 1.0, 0
        return self._observe(), self._info(draw=0.0, phase="waiting")

    def step(self, action):
        thrust = int(action) - 1
        before = abs(self.distance)
        self.speed = 0.98 * self.speed + 0.15 * thrust
        self.distance -= 0.2 * self.speed
        draw = 0.002 + abs(thrust) * (0.006 + 0.002 * abs(self.speed))
        self.battery = max(0.0, self.battery - draw)
        self.steps += 1

        parked = abs(self.distance) < 0.6 and abs(self.speed) < 0.4
        reward = (before - abs(self.distance)) / 2 - 2 * draw + 5.0 * parked
        phase = "coasting" if not thrust else "driving" if thrust * self.speed > 0 else "braking"
        info = self._info(draw, "parked" if parked else phase) | {"is_success": parked}
        terminated = parked or self.battery == 0
        return self._observe(), reward, terminated, self.steps >= self.time_limit, info

    def render(self):
        image = np.full((80, 480, 3), 245, np.uint8)
        image[60:64] = 120
        image[56:68, 308:332] = (60, 170, 110)
        x = int(np.clip(320 - 20 * self.distance, 10, 470))
        image[40:60, x - 10 : x + 10] = (40, 100, 230)
        image[8:14, 8 : 8 + int(100 * self.battery)] = (230, 160, 40)
        return image

    def _observe(self):
        return np.array([self.distance / 5, self.speed / 2, self.battery], np.float32)

    def _info(self, draw, phase):
        battery = {"level": self.battery, "draw": draw}
        return {"distance": self.distance, "speed": self.speed, "battery": battery, "phase": phase}
