import js from "@eslint/js";
import globals from "globals";
import tseslint from "typescript-eslint";

export default [
  { ignores: ["build*/", ".venv/", ".cache/", "**/dist/", "examples/browser/public/"] },
  js.configs.recommended,
  ...tseslint.configs.recommended.map((config) => ({ ...config, files: ["**/*.ts", "**/*.mts"] })),
  { languageOptions: { globals: globals.node } },
  {
    files: ["src/server/console/page/**", "tests/console/**"],
    languageOptions: { globals: globals.browser },
  },
  {
    files: ["examples/browser/**", "tests/browser/**"],
    languageOptions: { globals: globals.browser },
  },
];
