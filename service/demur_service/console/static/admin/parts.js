// The pieces that admin pages are made of.

import { closers, openDialog } from "../common/dialogs.js";
import { fill, h } from "../common/dom.js";
import { percent, UNKNOWN } from "../common/format.js";
import { warn } from "../common/notices.js";

let lastProblem = null;

export function card(title, ...content) {
  return h("section.card", h("h2", title), content);
}

/** `tone` is "good", "warn", "bad" or "plain". */
export function badge(text, tone = "plain") {
  return h(`span.badge.${tone}`, text);
}

export function field(name, control, hint) {
  return h(
    "div.field",
    h("label.field", h("span", name), control),
    hint && h("p.muted.small", hint),
  );
}

/** `choices` are [value, text] pairs. */
export function select(choices, attributes = {}, chosen = null) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", attributes, choices.map(option));
}

/** `columns` maps each heading to a function of a row. Headings led by "#" align right. */
export function table(columns, rows, whenEmpty) {
  if (!rows.length) return h("p.muted", whenEmpty);
  const headings = Object.keys(columns);
  const cell = (tag, heading, content) =>
    h(heading.startsWith("#") ? `${tag}.number` : tag, content);
  const line = (row) =>
    h(
      "tr",
      headings.map((heading) => cell("td", heading, columns[heading](row))),
    );
  const head = h(
    "tr",
    headings.map((heading) => cell("th", heading, heading.replace("#", ""))),
  );
  return h("div.table", { tabindex: 0 }, h("table", h("thead", head), h("tbody", rows.map(line))));
}

export function range({ low, high }, write = percent) {
  return `${write(low)} to ${write(high)}`;
}

export function estimate(figure, write = percent) {
  return figure
    ? [write(figure.estimate), " ", h("span.muted", `(${range(figure, write)})`)]
    : UNKNOWN;
}

/** Wraps a job as an event handler that runs once at a time and shows why it failed. */
export function guarded(job) {
  let running = false;
  return async (event) => {
    event.preventDefault();
    if (running) return;
    running = true;
    lastProblem?.remove();
    try {
      await job(event);
    } catch (error) {
      // An open dialog hides the notices.
      const dialog = document.querySelector("dialog[open]");
      lastProblem = dialog
        ? dialog.appendChild(h("p.problem", { role: "alert" }, error.message))
        : warn(error.message);
    }
    running = false;
  };
}

export function action(text, job, attributes = {}) {
  return h("button", { type: "button", onclick: guarded(job), ...attributes }, text);
}

/** An element with what `draw(redraw)` gives. The jobs inside it call `redraw` after a change. */
export async function redrawable(draw) {
  const element = h("div.stack");
  const redraw = async () => fill(element, await draw(redraw));
  return redraw();
}

/** `secrets` maps names to values that the service will not tell again. */
export function showSecrets(title, secrets) {
  const line = ([name, value]) => {
    const input = h("input", { value, readonly: true, onfocus: () => input.select() });
    const copy = async (event) => {
      await navigator.clipboard.writeText(value);
      event.target.textContent = "Copied";
    };
    // Pages on plain HTTP have no clipboard, except on loopback.
    return h("div.inline", field(name, input), navigator.clipboard && action("Copy", copy));
  };
  openDialog(
    title,
    h("p.muted", "Copy it now. It is not shown again."),
    Object.entries(secrets).map(line),
    closers(h("button.primary", "Done")),
  );
}
