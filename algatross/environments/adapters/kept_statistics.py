"""Warns of environments whose rewards or observations depend on their earlier episodes."""

from algatross.environments.adapters.worlds import World, list_layers


def describe_statistics(name: str, world: World) -> list[str]:
    """Return a warning for each kind of library wrapper that normalises by running statistics."""
    warnings = {}
    for layer in list_layers(world.env):
        wrapper = f"its wrapper {type(layer).__name__}"
        if "return_rms" in vars(layer):
            warnings["rewards"] = describe_changing_rewards(name, wrapper)
        if "obs_rms" in vars(layer):
            warnings["observations"] = (
                f"Warning: the observations of {name} depend on earlier episodes, because "
                f"{wrapper} keeps statistics. Those start afresh in every episode here, and are "
                "not saved with a team. Remove it: policy.normalise_observations does its job."
            )
    return list(warnings.values())


def describe_changing_rewards(name: str, cause: str) -> str:
    """Return the warning that `cause` makes the rewards of the environment `name` drift."""
    return (
        f"Warning: the rewards of {name} depend on earlier episodes, because {cause} keeps "
        "statistics or other state between them. It is made anew for each episode, so that starts "
        "afresh every time, and the scores are not the task's own returns. Remove any wrapper that "
        "normalises rewards: the learners normalise returns themselves."
    )
