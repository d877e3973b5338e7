"""`inspect`, with the model `scripted/NAME`: it mends the example's script if NAME is `able`."""

from inspect_ai._cli.main import main
from inspect_ai.model import ModelAPI, ModelOutput, ModelUsage, modelapi

MEND = {"command": "str_replace", "path": "/app/total.sh", "old_str": "max", "new_str": "add"}
LOOK = ("bash", {"command": "sh total.sh; id -un; getent hosts index.test || echo offline"})
SUBMIT = ("submit", {"answer": "Done."})
SCRIPTS = {"able": [LOOK, ("text_editor", MEND), SUBMIT], "idle": [LOOK, SUBMIT]}


@modelapi(name="scripted")
class Scripted(ModelAPI):
    async def generate(self, input, tools, tool_choice, config):
        turn = sum(message.role == "assistant" for message in input)
        output = ModelOutput.for_tool_call(self.model_name, *SCRIPTS[self.model_name][turn])
        output.usage = ModelUsage()
        return output


main()
