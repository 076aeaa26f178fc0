"""What goes from stage to stage within a task, and on to the next task: the model, the replay set, methods' states.

Two parts of a strategy shape that chain: its replay and its refinement. For example:

    strategy            replay      refinement
    finetune            none        none
    experience_replay   stored      none
    generative_replay   generated   none
    cl_rl               generated   direct
    cl_rl_ts            generated   teacher
    joint               all         none
    matched_replay      generated   direct, by the refiner backprop and the reward distribution

The other parts, such as distillation, EWC, adapters and the storing of images, are methods: classes with hooks, like a
user's own. A strategy has the stage end_task if one of its methods has that hook.
"""

from diffreplay.config.catalogue import state_files
from diffreplay.config.methods import STORED, role_of_state
from diffreplay.pipeline.plan.place import Place


def task_before(place: Place) -> Place:
    """Return the task that this one goes on from. With `replay: all`, each starts anew from where the study did."""
    return place.at_task(0 if place.strategy.replay == "all" else place.task - 1)


def model_writer(place: Place) -> str:
    """Name the last stage of a task, which writes model.safetensors."""
    if place.strategy.memory:
        return "train_stream"
    if place.strategy.learner != "diffusion":
        return "train_gan"
    if place.has_end_task:
        return "end_task"
    return _last_to_train(place)


def model(place: Place) -> list[str]:
    """Give the model that goes on from this task, which is never a teacher."""
    if place.task > 0:
        return [place.output(model_writer(place), "model")]
    if place.start and place.start.expert_count and not place.strategy.keeps_experts:
        return [place.output("distil_experts", "model")]
    if place.start:
        return given_model(place)
    if place.study.model.pretrained and place.strategy.learner == "diffusion":
        return [place.output("fetch_model", "model")]
    return []


def given_model(place: Place) -> list[str]:
    """Give the model of start_from, as it is."""
    return [str(place.start.model)] if place.start else []


def previous_model(place: Place) -> list[str]:
    return model(task_before(place))


def model_to_refine(place: Place) -> list[str]:
    if place.strategy.refinement == "teacher":
        return model(place)
    return [place.output("train_task", "model")]


def model_before_end_task(place: Place) -> list[str]:
    return [place.output(_last_to_train(place), "model")]


def replay_generator(place: Place) -> list[str]:
    """Give the model that draws this task's replay set."""
    if place.task == 0:
        return given_model(place)
    if place.strategy.refinement == "teacher":
        return [place.output("ddpo_refine", "model")]
    return model(place)


def replay_set(place: Place) -> list[str]:
    """Give the images of all classes so far that the next task rehearses."""
    strategy = place.strategy
    if strategy.replay == "stored":
        return [place.output("end_task", "stored")] if place.task > 0 else place.inherited([STORED])
    # A GAN draws what it rehearses as it trains.
    if strategy.replay != "generated" or strategy.learner != "diffusion":
        return []
    has_model = place.task > 0 or place.start is not None
    if has_model and not place.is_last_task:
        return [place.output("generate_replay", "replay")]
    return []


def previous_replay_set(place: Place) -> list[str]:
    return replay_set(task_before(place))


def method_states(place: Place) -> list[str]:
    """Give what the strategy's methods keep of this task and all before it. The file `state` comes first."""
    if place.task == 0:
        return place.inherited(place.at_task(1).methods)
    if not place.has_end_task:
        return state_after_training(place)
    outputs = place.outputs("end_task")
    roles = ["state", *map(role_of_state, state_files())]
    return [outputs[role] for role in roles if role in outputs]


def state_after_training(place: Place) -> list[str]:
    return [place.output("train_task", "state")]


def states_for_training(place: Place) -> list[str]:
    return method_states(task_before(place)) if place.has_state_in("train_task") else []


def states_for_end_task(place: Place) -> list[str]:
    return method_states(task_before(place)) if place.has_state_in("end_task") else []


def states_for_replay(place: Place) -> list[str]:
    return method_states(place) if place.has_state_in("generate_replay") else []


def _last_to_train(place: Place) -> str:
    return "ddpo_refine" if place.strategy.refinement == "direct" else "train_task"
