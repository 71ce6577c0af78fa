// Light or dark: the system's choice, until the user makes the other one.

import { h } from "./dom.js";

const KEY = "demur.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function apply() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

function toggle() {
  if (localStorage.getItem(KEY)) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, systemIsDark.matches ? "light" : "dark");
  apply();
}

export function themeButton() {
  const name = "Switch between light and dark";
  return h(
    "button.plain",
    { onclick: toggle, title: name, "aria-label": name },
    h("span.half-moon"),
  );
}

systemIsDark.addEventListener("change", () => {
  localStorage.removeItem(KEY);
  apply();
});
apply();
