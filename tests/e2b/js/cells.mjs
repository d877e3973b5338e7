import assert from "node:assert/strict";

import { Sandbox } from "@e2b/code-interpreter";

import { inSandbox } from "./support.mjs";

const options = { kind: Sandbox, envs: { A: "1" } };

inSandbox(
  "charts and pictures",
  async (sandbox) => {
    const { results } = await sandbox.runCode(`
      import matplotlib.pyplot as plt, PIL.Image
      figure, axes = plt.subplots(6)
      axes[0].plot([1, 2], [3, 4], label="a")
      axes[1].scatter([5], [6], label="b")
      axes[2].bar(["c"], [7], label="d")
      axes[3].pie([1], labels=["e"])
      axes[4].boxplot([1, 2, 3])
      axes[5].imshow([[1]])
      plt.show()
      PIL.Image.new("RGB", (9, 9)).save("saved.jpg")
      PIL.Image.new("RGB", (8, 8)).show()
    `);
    const [{ chart }, ...pictures] = results;
    const box = { min: 1, first_quartile: 1.5, median: 2, third_quartile: 2.5, max: 3 };
    assert.equal(chart.type, "superchart");
    assert.deepEqual(
      chart.elements.map(({ type, elements }) => [type, ...elements]),
      [
        ["line", { label: "a", points: [[1, 3], [2, 4]] }],
        ["scatter", { label: "b", points: [[5, 6]] }],
        ["bar", { label: "c", group: "d", value: 7 }],
        ["pie", { label: "e", angle: 360, radius: 1 }],
        ["box_and_whisker", { label: "1", ...box, outliers: [] }],
        ["unknown"],
      ],
    );
    const widths = pictures.map(({ png }) => Buffer.from(png, "base64").readUInt32BE(16));
    assert.deepEqual(widths, [9, 8]);
  },
  options,
);

inSandbox(
  "default contexts, R and Java",
  async (sandbox) => {
    const languages = (await sandbox.listCodeContexts()).map(({ language }) => language);
    assert.deepEqual(languages, ["python", "javascript"]);
    assert.equal((await sandbox.runCode("Sys.getenv('A')", { language: "r" })).text, '[1] "1"');

    const context = await sandbox.createCodeContext({ language: "java", cwd: "/tmp" });
    await sandbox.runCode("class A { static int n; static void main() { n++; } }", { context });
    const code = 'A.main(); A.n + System.getProperty("A") + new File("f").getAbsolutePath()';
    assert.equal((await sandbox.runCode(code, { context, envs: { A: "2" } })).text, "12/tmp/f");
    assert.equal((await sandbox.runCode(code, { context })).text, "21/tmp/f");
  },
  options,
);
