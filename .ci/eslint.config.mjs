import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "script" },
    // TypeScript knows the browser's names, and checks those.
    rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error", "no-shadow": "error" },
  },
];
