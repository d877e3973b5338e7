import { Sandbox } from "hutch/browser";

const SAMPLES = {
  python: `import json, pathlib

squares = [n * n for n in range(1, 6)]
pathlib.Path("squares.json").write_text(json.dumps(squares))
print(squares)`,
  javascript: `var squares = JSON.parse(require("fs").readFileSync("squares.json", "utf8"));
squares.reduce((sum, n) => sum + n)`,
};

const [form, button, status, output] = ["form", "button", "output", "pre"].map((tag) =>
  document.querySelector(tag),
);
const { language, code } = form.elements;
const box = await Sandbox.create({ policy: { timeout_s: 10, memory_mb: 256 } });

async function runCode() {
  const result = await box.run(code.value, { language: language.value });
  const parts = [result.stdout, result.stderr, result.text, result.error?.traceback, result.hint];
  // As text, never as HTML: the code wrote it.
  output.textContent = parts.filter(Boolean).join("\n");
  return result.status;
}

form.onsubmit = async (event) => {
  event.preventDefault();
  button.disabled = true;
  status.value = "running";
  status.value = await runCode().catch(String);
  button.disabled = false;
};
language.onchange = () => (code.value = SAMPLES[language.value]);
language.onchange();
