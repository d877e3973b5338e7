"""An Inspect task in which the model mends a script. Inspect finds the Dockerfile beside it.

pip install '.[inspect]'
inspect eval examples/inspect/task.py --model PROVIDER/MODEL
"""

from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import TaskState
from inspect_ai.tool import bash, text_editor
from inspect_ai.util import sandbox


@scorer(metrics=[accuracy()])
def prints_the_target() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        result = await sandbox().exec(["sh", "total.sh"], timeout=60)
        return Score(value=CORRECT if result.stdout.strip() == target.text else INCORRECT)

    return score


@task
def mend_total() -> Task:
    sample = Sample(
        input="/app/total.sh should print the sum of the orders. Mend it.",
        files={"orders.json": "[12, 30]", "total.sh": "jq max orders.json\n"},
        target="42",
    )
    return Task(
        dataset=[sample],
        solver=react(tools=[bash(timeout=60), text_editor()]),
        scorer=prints_the_target(),
        sandbox="hutch",
    )
