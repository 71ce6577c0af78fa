// A few classes: one button and one key for each.

import { h } from "../common/dom.js";

const KEYS = [..."1234567890qwertyuiop"];

export const MOST_KEYED_CLASSES = KEYS.length;

export function classKeys(classes, choose) {
  // A class that is named "0" must not be on the key 1.
  const ownKey = (name) => /^\d$/.test(name) && name;
  const free = KEYS.filter((key) => !classes.some((name) => ownKey(name) === key));
  const keyed = new Map(classes.map((name) => [ownKey(name) || free.shift(), name]));
  const button = ([key, name]) =>
    h(
      "button",
      { "aria-keyshortcuts": key, onclick: () => choose(name) },
      h("kbd", { "aria-hidden": "true" }, key.toUpperCase()),
      h("bdi", name),
    );
  const short = classes.every((name) => name.length <= 14);
  const layout =
    classes.length > (short ? 7 : 10) ? "div.class-keys.two-columns" : "div.class-keys";
  return {
    element: h(layout, { role: "group", "aria-label": "Classes" }, [...keyed].map(button)),
    classOn: (key) => keyed.get(key),
  };
}
