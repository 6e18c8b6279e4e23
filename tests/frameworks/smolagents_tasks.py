"""smolagents, with a model that answers from a script."""

import random
import unittest

import PIL.Image
from recipes import run_recipe
from smolagents import ChatMessage, CodeAgent, Model, tool


class ScriptedModel(Model):
    def __init__(self, *steps):
        super().__init__(model_id="scripted")
        self.steps, self.seen = list(steps), []

    def generate(self, messages, **_):
        self.seen.append(str(messages[-1].content))
        return ChatMessage("assistant", f"Thought: next.\n<code>\n{self.steps.pop(0)}\n</code>")


@tool
def double(number: int) -> int:
    """Doubles a number.

    Args:
        number: The number.
    """
    return number * 2


def run(model, variables=None, **options):
    with CodeAgent(model=model, executor_type="e2b", **{"tools": []} | options) as agent:
        return agent.run("Do the task.", additional_args=variables)


class Tasks(unittest.TestCase):
    def test_the_recipe_with_files_commands_and_a_large_answer(self):
        model = ScriptedModel(
            "open('numbers.txt', 'w').write('\\n'.join(map(str, range(400_000))))",
            "import subprocess\nprint(subprocess.getoutput('sort -n numbers.txt | tail -1'))",
            "1 / 0",
            "final_answer(open('numbers.txt').read())",
        )
        answer = run_recipe("smolagents", model)["answer"]
        self.assertTrue(answer == "\n".join(map(str, range(400_000))), len(answer))
        self.assertIn("399999", model.seen[2])
        self.assertIn("ZeroDivisionError", model.seen[3])

    def test_a_picture_goes_in_as_a_variable_and_comes_back_as_the_answer(self):
        picture = PIL.Image.frombytes("RGB", (1000, 800), random.Random(1).randbytes(2_400_000))
        answer = run(ScriptedModel("final_answer(picture.rotate(180))"), {"picture": picture})
        self.assertTrue(answer.to_raw().tobytes() == picture.rotate(180).tobytes())

    def test_a_tool_and_imports_that_pip_cannot_fetch(self):
        model = ScriptedModel(
            "import pandas\npandas.DataFrame({'n': [double(21)]})",
            "final_answer({'n': double(4)})",
        )
        answer = run(model, tools=[double], additional_authorized_imports=["pandas", "json"])
        self.assertEqual(answer, {"n": 8})
        self.assertIn("[42]", model.seen[1])
