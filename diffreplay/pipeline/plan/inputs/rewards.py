"""What a reward consults: the reward model, or the classes' statistics in an encoder's features."""

from diffreplay.config.methods import STATISTICS
from diffreplay.pipeline.plan.inputs import data, tasks
from diffreplay.pipeline.plan.place import Place


def reward_model(place: Place) -> list[str]:
    """Give the reward model that this strategy may consult in this task."""
    if place.has_own_reward_model:
        return [place.output("train_classifier", "model")]
    return shared_reward_model(place)


def shared_reward_model(place: Place) -> list[str]:
    return [place.shared_by_all.output("train_classifier", "model")]


def reward_model_for_refining(place: Place) -> list[str]:
    return reward_model(place) if place.refines_by_reward_model else []


def reward_model_for_training(place: Place) -> list[str]:
    return _if_a_method_asks(place, "train_task")


def reward_model_for_end_task(place: Place) -> list[str]:
    return _if_a_method_asks(place, "end_task")


def reward_model_for_replay(place: Place) -> list[str]:
    return _if_a_method_asks(place, "generate_replay")


def images_for_reward_model(place: Place) -> list[str]:
    """Give a strategy's own reward model what its task sees. The shared one sees every task, as in the thesis."""
    return data.task_images(place) if place.strategy_name else data.all_training_images(place)


def replay_for_reward_model(place: Place) -> list[str]:
    return tasks.previous_replay_set(place) if place.strategy_name else []


def encoder(place: Place) -> list[str]:
    if not place.strategy.uses_encoder:
        return []
    return [place.shared_by_all.output("fetch_encoder", "encoder")]


def statistics(place: Place) -> list[str]:
    """Give the mean and covariance of each class so far, for a reward that uses the encoder."""
    if not place.strategy.uses_encoder:
        return []
    if place.task == 0:
        return place.inherited([STATISTICS])
    return [place.output("keep_statistics", "statistics")]


def previous_statistics(place: Place) -> list[str]:
    """Give the statistics to which this task's are added. An expert is refined towards its own images alone."""
    return [] if place.strategy.keeps_experts else statistics(tasks.task_before(place))


def _if_a_method_asks(place: Place, stage: str) -> list[str]:
    """Give the reward model only if a method in this stage uses it, as the filter does."""
    return reward_model(place) if place.uses_reward_model(place.methods_in(stage)) else []
