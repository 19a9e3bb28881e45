"""An env with a bug that strikes once in a few hundred episodes. See docs/guides/incidents.md."""

from examples.rover import Rover

# How much of the battery's charge reaches the motor, for each degree from 0 to 44.
EFFICIENCY = [1 - abs(degrees - 20) / 100 for degrees in range(45)]


class HotRover(Rover):
    """A rover whose motor warms up as it drives, on days of any temperature."""

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        self.temperature = float(min(max(self.np_random.normal(20, 7), 0), 44))
        return observation, info | {"temperature": self.temperature}

    def step(self, action):
        self.temperature += 0.1 * abs(int(action) - 1)
        self.speed *= EFFICIENCY[int(self.temperature)] ** 0.1
        *result, info = super().step(action)
        return *result, info | {"temperature": self.temperature}
